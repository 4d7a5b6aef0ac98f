// The CUDA module's side of core/gpu.h.
#include "cuda/faults.h"
#include "cuda/graph.h"
#include "cuda/pinned.h"
#include "cuda/pool.h"
#include "cuda/streams.h"
#include "cuda/texture.h"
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

class CudaGpu final : public Gpu {
public:
    CudaGpu() {
        const cudaError_t status = cudaGetDeviceCount(&count_);
        if (status == cudaErrorInsufficientDriver) {
            fail("the NVIDIA driver is older than CUDA ", CUDART_VERSION / 1000, ", which nerv was built with");
        }
        if (status != cudaSuccess) fail(cudaGetErrorString(status));
    }

    int device_count() override { return count_; }
    Device current_device() override { return chosen; }

    void set_device(Index number) override {
        if (number < 0 || number >= count_) fail("there is no GPU ", number, "; they are numbered 0 to ", count_ - 1);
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
        activate(chosen);
        return allocate_pinned_memory(bytes);
    }

    std::shared_ptr<Block> borrow(Device device, void* data, std::shared_ptr<void> owner) override {
        return borrow_device_memory(device, data, std::move(owner));
    }

    Device locate(const void* data) override {
        activate(chosen);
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
