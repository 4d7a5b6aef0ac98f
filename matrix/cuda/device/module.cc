// The CUDA module's side of core/gpu.h.
#include "cuda/device/faults.h"
#include "cuda/device/graph.h"
#include "cuda/device/pinned.h"
#include "cuda/device/pool.h"
#include "cuda/device/streams.h"
#include "cuda/device/texture.h"
#include "dist/launcher.h"

namespace nerv::cuda {
namespace {

// The ranks on one machine take its GPUs in turn.
Device default_device() noexcept {
    int count = 0;
    cudaGetDeviceCount(&count);
    return {count > 0 ? dist::local_rank() % count : 0};
}

thread_local Device chosen = default_device();

// These questions make no context on the device.
void require_usable(Device device) {
    const auto attribute = [device](cudaDeviceAttr which) {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, which, device.gpu));
        return value;
    };
    const int major = attribute(cudaDevAttrComputeCapabilityMajor);
    const int minor = attribute(cudaDevAttrComputeCapabilityMinor);
    if (const int oldest = oldest_architecture(); 10 * major + minor < oldest) {
        constexpr int kVolta = 7;
        const char* advice = "run make on this machine";
        if (major == kVolta && minor < 5) advice = "run make on this machine with CUDA 12, the last to support it";
        if (major < kVolta) advice = "no build of nerv runs below 7.0";
        fail("GPU ", device.gpu, " has compute capability ", major, '.', minor, ", but nerv was built for ",
             oldest / 10, '.', oldest % 10, " and later; ", advice);
    }
    if (attribute(cudaDevAttrMemoryPoolsSupported) == 0) {
        fail("GPU ", device.gpu,
             " has no memory pools, which nerv needs; a virtual GPU may need unified memory turned on");
    }
}

class CudaGpu final : public Gpu {
public:
    CudaGpu() {
        const cudaError_t status = cudaGetDeviceCount(&count_);
        if (status == cudaErrorInsufficientDriver) {
            fail("the NVIDIA driver is older than CUDA ", CUDART_VERSION / 1000, ", which nerv was built with");
        }
        if (status != cudaSuccess) fail(cudaGetErrorString(status));
        require_usable(default_device());
    }

    int device_count() override { return count_; }
    Device current_device() override { return chosen; }

    void set_device(Index number) override {
        if (number < 0 || number >= count_) fail("there is no GPU ", number, "; they are numbered 0 to ", count_ - 1);
        require_usable({static_cast<int>(number)});
        chosen = {static_cast<int>(number)};
    }

    void activate(Device device) override { cuda::activate(device); }

    void synchronize() override {
        require_not_capturing("a wait for the GPU");
        activate(chosen);
        check(cudaDeviceSynchronize());
        raise_pending_fault();
    }

    std::shared_ptr<Block> allocate(Device device, Index bytes, Fill fill) override {
        return Pool::of(device).allocate(bytes, fill);
    }

    std::shared_ptr<Block> allocate_pinned(Index bytes) override {
        activate(device_in_use().value_or(chosen));
        return allocate_pinned_memory(bytes);
    }

    std::shared_ptr<Block> borrow(Device device, void* data, std::shared_ptr<void> owner) override {
        return borrow_device_memory(device, data, std::move(owner));
    }

    Device locate(const void* data) override {
        activate(device_in_use().value_or(chosen));
        cudaPointerAttributes attributes{};
        check(cudaPointerGetAttributes(&attributes, data));
        const bool on_gpu = attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
        return on_gpu ? Device{attributes.device} : kHost;
    }

    GpuMemory memory() override { return Pool::of(chosen).memory(); }
    void set_limit(Index bytes) override { Pool::of(chosen).set_limit(bytes); }

    void trim() override {
        Pool::of(chosen).trim();
        trim_pinned_memory();
    }

    void transfer(const Matrix& dst, const Matrix& src) override { cuda::transfer(dst, src); }

    std::shared_ptr<Stream> make_stream(bool background) override {
        return std::make_shared<CudaStream>(chosen, background);
    }
    std::shared_ptr<Event> make_event() override { return cuda::make_event(); }
    std::shared_ptr<Stream> current_stream(Device device) override { return cuda::current_stream(device); }

    std::shared_ptr<Stream> exchange_stream(std::shared_ptr<Stream> stream) override {
        return cuda::exchange_stream(std::static_pointer_cast<CudaStream>(stream));
    }

    std::shared_ptr<Graph> capture(const std::function<void()>& body) override { return capture_graph(chosen, body); }

    std::shared_ptr<Texture> make_texture(const Texture::Layout& layout) override {
        return std::make_shared<ArrayTexture>(layout);
    }

    std::shared_ptr<Texture> register_gl_texture(unsigned name) override {
        return cuda::register_gl_texture(chosen, name);
    }

private:
    int count_ = 0;
};

}  // namespace
}  // namespace nerv::cuda

extern "C" [[gnu::visibility("default")]] nerv::Gpu* nerv_cuda_open() { return new nerv::cuda::CudaGpu; }
