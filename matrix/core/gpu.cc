#include "core/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "core/error.h"
#include "core/library.h"

namespace nerv {
namespace {

std::atomic<bool> started{false};
bool forked = false;

struct Module {
    Gpu* gpu = nullptr;
    std::string problem;
};

Gpu* open_module() {
    // Asking for the driver first spares a machine without one the loading of cuBLAS.
    if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) fail("the NVIDIA driver (libcuda.so.1) is not installed");
    const std::string path = library_folder() + "/libnerv_cuda.so";
    if (access(path.c_str(), F_OK) != 0) fail("nerv was built without CUDA; install the CUDA Toolkit and run make");
    Gpu* opened = SharedLibrary(path).function<decltype(nerv_cuda_open)>("nerv_cuda_open")();
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    started = true;
    return opened;
}

const Module& cuda_module() {
    // Never destroyed: finalizers may free matrices after the destructors of statics have run.
    static const Module& loaded = *[] {
        try {
            return new Module{open_module(), ""};
        } catch (const Error& error) {
            return new Module{nullptr, error.what()};
        }
    }();
    return loaded;
}

}  // namespace

Gpu& gpu() {
    Gpu* loaded = cuda_module().gpu;
    if (loaded == nullptr || forked) throw NoGpu("no GPU is usable: " + why_no_gpu());
    return *loaded;
}

std::string why_no_gpu() {
    if (forked) return "CUDA does not survive a fork; fork before the first use of the GPU";
    return cuda_module().problem;
}

Device locate(const void* data) {
    const bool has_driver = started || dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
    return has_driver && why_no_gpu().empty() ? gpu().locate(data) : kHost;
}

bool gpu_in_use() { return started && !forked; }

}  // namespace nerv
