#pragma once

#include "core/units.h"
#include "cuda/device/runtime.h"

namespace nerv::cuda {

/// A non-blocking stream.
class CudaStream final : public Stream {
public:
    static constexpr Index kWorkspaceBytes = 32 * kMiB;

    explicit CudaStream(Device device, bool background = false);
    CudaStream(const CudaStream&) = delete;
    CudaStream& operator=(const CudaStream&) = delete;
    ~CudaStream() override;

    Device device() const override { return device_; }
    void synchronize() override;
    void wait(Stream& other) override;
    void* handle() const override { return stream_; }

    cudaStream_t get() const { return stream_; }
    /// kWorkspaceBytes for cuBLAS, which must not share them between streams, nor with a graph.
    void* workspace();

private:
    Device device_;
    cudaStream_t stream_ = nullptr;
    std::shared_ptr<Block> workspace_;
};

/// A point in a stream's work.
class Marker {
public:
    /// Marks the end of what `stream` holds now.
    explicit Marker(const Stream& stream, unsigned flags = cudaEventDisableTiming);

    /// Later work on `stream` starts after this point.
    void hold(const Stream& stream) const;
    bool reached() const;
    void wait() const;
    cudaEvent_t get() const { return event_.get(); }

private:
    struct Destroy {
        void operator()(cudaEvent_t event) const noexcept;
    };
    std::unique_ptr<CUevent_st, Destroy> event_;
};

std::shared_ptr<Event> make_event();

/// Each thread starts with a stream of its own on each device.
const std::shared_ptr<CudaStream>& current_stream(Device device);
std::shared_ptr<CudaStream> exchange_stream(std::shared_ptr<CudaStream> stream);

}  // namespace nerv::cuda
