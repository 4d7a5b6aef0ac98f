#include "cuda/device/pool.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/device/graph.h"

namespace nerv::cuda {
namespace {

// Remembers the streams that use a block. The first is the one that made it.
class StreamedBlock : public Block {
protected:
    // A stream's first use must follow the allocation, and what was queued to fill the block.
    void prepare() override {
        gpu();
        const std::shared_ptr<CudaStream>& stream = current_stream(home_->device());
        if (Recording* recording = current_recording()) return recording->keep(shared_from_this(), *stream);
        if (stream == home_) return;
        const std::scoped_lock lock(mutex_);
        std::erase_if(guests_, [](const auto& guest) { return guest.expired(); });
        if (std::ranges::any_of(guests_, [&](const auto& guest) { return guest.lock() == stream; })) return;
        stream->wait(*home_);
        guests_.push_back(stream);
    }

    StreamedBlock(void* data, Index owned, std::shared_ptr<CudaStream> home)
        : Block(data, owned), home_(std::move(home)) {}

    bool has_guests() const { return !guests_.empty(); }

    /// A stream whose next work follows every use of this block.
    CudaStream& after_all_uses() {
        if (!has_guests()) return *home_;
        CudaStream& releases = Pool::of(home_->device()).releases();
        releases.wait(*home_);
        for (const auto& guest : guests_) {
            if (const auto alive = guest.lock()) releases.wait(*alive);
        }
        return releases;
    }

private:
    std::shared_ptr<CudaStream> home_;
    // Weak, so that a lasting matrix keeps no stream alive. The pool's release stream waits for each one that ends.
    std::vector<std::weak_ptr<CudaStream>> guests_;
    std::mutex mutex_;
};

class BorrowedBlock final : public StreamedBlock {
public:
    BorrowedBlock(Device device, void* data, std::shared_ptr<void> owner)
        : StreamedBlock(data, 0, current_stream(device)), owner_(std::move(owner)) {}

    ~BorrowedBlock() override {
        release_quietly([this] { cudaStreamSynchronize(after_all_uses().get()); });
    }

private:
    std::shared_ptr<void> owner_;
};

}  // namespace

class Pool::PoolBlock final : public StreamedBlock {
public:
    PoolBlock(Pool& pool, void* data, Index bytes, std::shared_ptr<CudaStream> home)
        : StreamedBlock(data, bytes, std::move(home)), pool_(pool), bytes_(bytes) {}

    ~PoolBlock() override {
        pool_.refund(bytes_);
        release_quietly([this] {
            CudaStream& stream = after_all_uses();
            if (has_guests() || pool_.is_limited() || !pool_.spares_.keep(stream.get(), data(), bytes_))
                cudaFreeAsync(data(), stream.get());
        });
    }

private:
    Pool& pool_;
    Index bytes_;
};

Pool& Pool::of(Device device) {
    static std::recursive_mutex mutex;
    // Never destroyed, so that matrices may be freed in any order, however late.
    static auto& pools = *new std::map<int, Pool*>;
    const std::scoped_lock lock(mutex);
    Pool*& pool = pools[device.gpu];
    if (pool == nullptr) pool = new Pool(device);
    return *pool;
}

Pool::Pool(Device device) : device_(device) {
    if (!device_in_use()) activate(device);
    share_context();
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device.gpu};
    check(cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t keep_all = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all));
    // Last, because a stream that is destroyed asks for its pool.
    releases_ = std::make_shared<CudaStream>(device);
    aside_ = std::make_shared<CudaStream>(device);
}

void Pool::charge(Index bytes) {
    if (bytes > limit_ - active_) {
        throw OutOfMemory(text("out of GPU memory: cannot allocate ", Bytes{bytes}, " with ", Bytes{active_},
                               " in use and a limit of ", Bytes{limit_}));
    }
    active_ += bytes;
}

std::shared_ptr<Block> Pool::allocate(Index bytes, Fill fill) {
    // What a graph uses is allocated once, outside it. Only the zeroing is replayed.
    Recording* recording = current_recording();
    const std::shared_ptr<CudaStream>& stream = recording != nullptr ? aside_ : current_stream(device_);
    charge(bytes);
    void* data = spares_.take(stream->get(), bytes);
    // A small op's result needs no call to CUDA, and this one would show in its time.
    if (data == nullptr || fill == Fill::zeros || recording != nullptr || is_limited()) activate(device_);
    // Whole 16-byte units, so that a wide copy of the end of the last row stays inside.
    const cudaError_t status =
        data != nullptr ? cudaSuccess
                        : cudaMallocFromPoolAsync(&data, round_up(std::max<Index>(bytes, 1), 16), pool_, stream->get());
    if (status != cudaSuccess) refund(bytes);
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        throw OutOfMemory(text("out of GPU memory: cannot allocate ", Bytes{bytes}, " with ", Bytes{active_},
                               " in use and ", Bytes{memory().available}, " free"));
    }
    check(status);
    auto block = std::make_shared<PoolBlock>(*this, data, bytes, stream);
    peak_ = std::max(peak_.load(), active_.load());
    if (recording != nullptr) block->use();
    if (fill == Fill::zeros) check(cudaMemsetAsync(data, 0, bytes, active_stream()));
    if (recording == nullptr && is_limited()) check(cudaMemPoolTrimTo(pool_, limit_));
    return block;
}

Index Pool::attribute(cudaMemPoolAttr which) const {
    std::uint64_t value = 0;
    check(cudaMemPoolGetAttribute(pool_, which, &value));
    return static_cast<Index>(value);
}

GpuMemory Pool::memory() const {
    activate(device_);
    std::size_t unused = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&unused, &total));
    const Index cached =
        attribute(cudaMemPoolAttrReservedMemCurrent) - attribute(cudaMemPoolAttrUsedMemCurrent) + spares_.bytes();
    const Index available = std::clamp(limit_ - active_, Index{0}, static_cast<Index>(unused) + cached);
    return {active_, cached, std::max(peak_.load(), active_.load()), available};
}

void Pool::set_limit(Index bytes) {
    limit_ = bytes;
    if (attribute(cudaMemPoolAttrReservedMemCurrent) > bytes) trim();
}

void Pool::trim() {
    require_not_capturing("trimming the pool");
    activate(device_);
    spares_.release();
    check(cudaDeviceSynchronize());
    check(cudaMemPoolTrimTo(pool_, 0));
}

std::shared_ptr<Block> borrow_device_memory(Device device, void* data, std::shared_ptr<void> owner) {
    return std::make_shared<BorrowedBlock>(device, data, std::move(owner));
}

}  // namespace nerv::cuda
