#include "cuda/device/pinned.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "cuda/device/faults.h"
#include "cuda/device/streams.h"

namespace nerv::cuda {
namespace {

struct PendingCopy {
    std::shared_ptr<CudaStream> stream;
    Marker end;
    bool writes;
};

struct PinnedMemory {
    struct Free {
        void operator()(void* address) const noexcept {
            release_quietly([address] { cudaFreeHost(address); });
        }
    };

    void forget_finished_copies() {
        std::erase_if(copies, [](const PendingCopy& copy) { return copy.end.reached(); });
    }

    std::unique_ptr<void, Free> data;
    Index bytes = 0;
    std::vector<PendingCopy> copies;  ///< the last one on each stream
};

// Pinning is slow and unpinning waits for the whole device, so some freed memory is kept.
class Cache {
public:
    static Cache& instance() {
        static Cache& cache = *new Cache;
        return cache;
    }

    PinnedMemory take(Index wanted) {
        // Eight sizes to each doubling let near misses share memory.
        const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(wanted)) / 8);
        const Index bytes = round_up(std::max<Index>(wanted, 1), std::max(step, 4 * kKiB));
        const std::scoped_lock lock(mutex_);
        for (auto [entry, stop] = idle_.equal_range(bytes); entry != stop; ++entry) {
            entry->second.forget_finished_copies();
            if (!entry->second.copies.empty()) continue;
            held_ -= bytes;
            return std::move(idle_.extract(entry).mapped());
        }
        void* data = nullptr;
        const cudaError_t status = cudaHostAlloc(&data, bytes, cudaHostAllocPortable);
        if (status == cudaErrorMemoryAllocation) {
            cudaGetLastError();
            throw OutOfMemory(text("out of pinned memory: cannot allocate ", Bytes{wanted}));
        }
        check(status);
        return {std::unique_ptr<void, PinnedMemory::Free>(data), bytes, {}};
    }

    void give(PinnedMemory memory) {
        const std::scoped_lock lock(mutex_);
        if (held_ + memory.bytes > kLimit) return finish(memory);
        const Index bytes = memory.bytes;
        held_ += bytes;
        idle_.emplace(bytes, std::move(memory));
    }

    void clear() {
        const std::scoped_lock lock(mutex_);
        for (const auto& [bytes, memory] : idle_) finish(memory);
        idle_.clear();
        held_ = 0;
    }

private:
    static constexpr Index kLimit = 256 * kMiB;

    static void finish(const PinnedMemory& memory) {
        for (const PendingCopy& copy : memory.copies) copy.end.wait();
    }

    std::mutex mutex_;
    std::multimap<Index, PinnedMemory> idle_;
    Index held_ = 0;
};

class PinnedBlock final : public Block {
public:
    explicit PinnedBlock(PinnedMemory memory) : Block(memory.data.get(), memory.bytes), memory_(std::move(memory)) {}

    ~PinnedBlock() override {
        release_quietly([this] { Cache::instance().give(std::move(memory_)); });
    }

    bool pinned() const override { return true; }

    void prepare() override {
        gpu();
        require_not_capturing("the use of a pinned matrix");
        const std::scoped_lock lock(mutex_);
        if (memory_.copies.empty()) return;
        for (const PendingCopy& copy : memory_.copies) copy.end.wait();
        const bool is_read_from_gpu = std::ranges::any_of(memory_.copies, &PendingCopy::writes);
        memory_.copies.clear();
        if (is_read_from_gpu) raise_pending_fault();
    }

    /// Queues a copy on `stream`, after those on other streams that it could disturb or be disturbed by.
    template <class Queue>
    void add_copy(const std::shared_ptr<CudaStream>& stream, bool writes, Queue queue) {
        const std::scoped_lock lock(mutex_);
        bool written = writes;
        for (const PendingCopy& copy : memory_.copies) {
            if (copy.stream != stream && (writes || copy.writes)) copy.end.hold(*stream);
            written = written || copy.writes;
        }
        queue();
        std::erase_if(memory_.copies, [&](const PendingCopy& copy) { return copy.stream == stream; });
        memory_.forget_finished_copies();
        memory_.copies.push_back({stream, Marker(*stream), written});
    }

private:
    PinnedMemory memory_;
    std::mutex mutex_;
};

void queue_pitched_copy(const View& to, const View& from, cudaStream_t stream) {
    constexpr Index kMaxPitch = std::numeric_limits<int>::max();
    const Index size = size_of(to.type);
    if (to.contiguous() && from.contiguous()) {
        check(cudaMemcpyAsync(to.data, from.data, to.size() * size, cudaMemcpyDefault, stream));
    } else if (std::max(to.stride, from.stride) * size <= kMaxPitch) {
        check(cudaMemcpy2DAsync(to.data, to.stride * size, from.data, from.stride * size, to.ncol * size, to.nrow,
                                cudaMemcpyDefault, stream));
    } else {
        for (Index i = 0; i < to.nrow; ++i)
            queue_pitched_copy(to.block(i, 0, 1, to.ncol), from.block(i, 0, 1, to.ncol), stream);
    }
}

}  // namespace

std::shared_ptr<Block> allocate_pinned_memory(Index bytes) {
    return std::make_shared<PinnedBlock>(Cache::instance().take(bytes));
}

void trim_pinned_memory() { Cache::instance().clear(); }

void transfer(const Matrix& dst, const Matrix& src) {
    const bool is_download = dst.device().is_host();
    const Matrix& pinned = is_download ? dst : src;
    const Matrix& remote = is_download ? src : dst;
    activate(remote.device());
    const View near = pinned.unordered_view();
    const View far = remote.view();
    const std::shared_ptr<CudaStream>& stream = current_stream(remote.device());
    dynamic_cast<PinnedBlock&>(*pinned.block()).add_copy(stream, is_download, [&] {
        queue_pitched_copy(is_download ? near : far, is_download ? far : near, stream->get());
    });
}

}  // namespace nerv::cuda
