// Two GPUs that are not there: enough of CUDA's runtime and driver to make, fill with zeros and free a matrix. As in
// CUDA, most calls make a context on the thread's current device, and that is printed.
//
// STAND_IN_CAPABILITY (such as 61), STAND_IN_NO_POOLS and STAND_IN_ONE_CARD change what the GPUs are.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "cuda/device/graph.h"
#include "cuda/device/streams.h"

namespace {

thread_local int current = 0;

cudaError_t in_context() {
    static std::mutex mutex;
    static auto& contexts = *new std::set<int>;
    const std::scoped_lock lock(mutex);
    if (contexts.insert(current).second) std::printf("context on GPU %d\n", current);
    return cudaSuccess;
}

template <class T>
cudaError_t give(T* place, T value) {
    *place = value;
    return cudaSuccess;
}

template <class Handle>
cudaError_t make(Handle* place, std::size_t bytes = 1) {
    *place = static_cast<Handle>(std::malloc(bytes));
    return in_context();
}

}  // namespace

int nerv::cuda::oldest_architecture() { return 80; }

// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter): CUDA's own names
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, 2); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int) {
    const char* chosen = std::getenv("STAND_IN_CAPABILITY");
    const int capability = std::stoi(chosen != nullptr ? chosen : "90");
    if (attr == cudaDevAttrMemoryPoolsSupported)
        return give(value, std::getenv("STAND_IN_NO_POOLS") != nullptr ? 0 : 1);
    return give(value, attr == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10);
}

cudaError_t cudaSetDevice(int device) {
    current = device;
    return in_context();
}

cudaError_t cudaDeviceSynchronize() { return in_context(); }
cudaError_t cudaMemPoolCreate(cudaMemPool_t* memPool, const cudaMemPoolProps*) { return make(memPool); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return in_context(); }
cudaError_t cudaMallocFromPoolAsync(void** ptr, size_t size, cudaMemPool_t, cudaStream_t) { return make(ptr, size); }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return in_context(); }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return in_context(); }
cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned) { return make(pHost, size); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned, int) { return make(pStream); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return in_context(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return in_context(); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return in_context(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make(event); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return in_context(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return in_context(); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return in_context(); }

int cuDeviceGet(int* handle, int number) { return give(handle, number); }

int cuDeviceGetPCIBusId(char* id, int length, int handle) {
    std::ignore = std::snprintf(id, length, "0000:%02d:00.0", std::getenv("STAND_IN_ONE_CARD") != nullptr ? 0 : handle);
    return 0;
}

int ncclGetUniqueId(void*) { return 0; }
int ncclCommInitRank() { return 0; }
int ncclCommDestroy(void*) { return 0; }

/// Does what the threads that fill a corpus's buffer do.
void use_from_another_thread() {
    const nerv::cuda::Marker marker(*nerv::gpu().current_stream(nerv::gpu().current_device()));
    std::thread([&] { marker.wait(); }).join();
    std::thread([] { nerv::gpu().allocate_pinned(1); }).join();
}
}
// NOLINTEND(readability-identifier-naming,readability-named-parameter)
