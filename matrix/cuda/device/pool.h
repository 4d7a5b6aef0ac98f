// Device memory. Allocation, zeroing and release are all work on a stream, so none of them waits.
#pragma once

#include <atomic>
#include <limits>

#include "cuda/device/spares.h"
#include "cuda/device/streams.h"

namespace nerv::cuda {

class Pool {
public:
    static Pool& of(Device device);

    std::shared_ptr<Block> allocate(Index bytes, Fill fill);
    GpuMemory memory() const;
    void set_limit(Index bytes);
    /// Waits for the device, and gives back all that no matrix holds.
    void trim();

    /// Counts device memory that comes from elsewhere, as a texture's does. Raises if it would pass the limit.
    void charge(Index bytes);
    void refund(Index bytes) { active_ -= bytes; }

    /// Frees what several streams have used, so that none of them has to wait for another.
    CudaStream& releases() { return *releases_; }
    Spares& spares() { return spares_; }

private:
    class PoolBlock;

    explicit Pool(Device device);
    Index attribute(cudaMemPoolAttr which) const;
    bool is_limited() const { return limit_ != std::numeric_limits<Index>::max(); }

    Device device_;
    cudaMemPool_t pool_ = nullptr;
    std::shared_ptr<CudaStream> releases_;
    /// Allocates while the current stream is being captured.
    std::shared_ptr<CudaStream> aside_;
    Spares spares_;
    std::atomic<Index> active_{0};
    std::atomic<Index> peak_{0};
    std::atomic<Index> limit_{std::numeric_limits<Index>::max()};
};

/// Device memory that is not ours. Dropping the block waits for the streams that have used it.
std::shared_ptr<Block> borrow_device_memory(Device device, void* data, std::shared_ptr<void> owner);

}  // namespace nerv::cuda
