#include "cuda/device/runtime.h"

#include <atomic>

#include "cuda/device/streams.h"

namespace nerv::cuda {
namespace {

thread_local std::optional<Device> active;
std::atomic<int> last_active{-1};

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
    if (active != device) last_active = device.gpu;
    active = device;
}

std::optional<Device> device_in_use() {
    if (active || last_active < 0) return active;
    return Device{last_active};
}

void share_context() {
    if (const std::optional<Device> device = device_in_use(); device && !active) activate(*device);
}

// Graphs hold such launches from CUDA 12.3 on, and a newer toolkit may run on an older driver.
bool may_start_early() {
    static const bool can_capture = [] {
        constexpr int kFirstVersion = 12030;
        int driver = 0;
        check(cudaDriverGetVersion(&driver));
        return std::min(driver, CUDART_VERSION) >= kFirstVersion;
    }();
    return can_capture || current_capture() == nullptr;
}

Device active_device() { return active ? *active : gpu().current_device(); }

cudaStream_t active_stream() { return current_stream(active_device())->get(); }

int device_limit(cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, active_device().gpu));
    return value;
}

}  // namespace nerv::cuda
