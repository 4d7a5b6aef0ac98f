#include "cuda/runtime.h"

#include "cuda/streams.h"

namespace nerv::cuda {
namespace {

thread_local Device active{0};

}  // namespace

void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    // Otherwise the next launch would report this error as its own.
    cudaGetLastError();
    if (status == cudaErrorMemoryAllocation) throw OutOfMemory("CUDA is out of memory");
    if (status == cudaErrorNoKernelImageForDevice) fail("nerv was built for another GPU; run make on this machine");
    fail("CUDA failed: ", cudaGetErrorString(status));
}

void activate(Device device) {
    // Always, because another library in the process may have chosen a device since.
    check(cudaSetDevice(device.gpu));
    active = device;
}

Device active_device() { return active; }

cudaStream_t active_stream() { return current_stream(active)->get(); }

int multiprocessor_count() {
    int count = 0;
    check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, active.gpu));
    return count;
}

}  // namespace nerv::cuda
