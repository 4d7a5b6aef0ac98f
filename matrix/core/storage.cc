#include "core/storage.h"

#include <sys/sysinfo.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "core/capture.h"
#include "core/error.h"
#include "core/gpu.h"
#include "core/mappings.h"
#include "core/units.h"

namespace nerv {
namespace {

constexpr Index kCacheLine = 64;
// From here on a block is mapped: it comes zeroed, and in huge pages.
constexpr Index kMappedBytes = 4 * kMiB;

std::atomic<Index> live_bytes{0};

class HeapBlock final : public Block {
public:
    HeapBlock(void* base, Index bytes) : Block(aligned(base), bytes), base_(base) {}
    ~HeapBlock() override { std::free(base_); }

private:
    // Several times quicker than aligned_alloc, which matters for small matrices.
    static void* aligned(void* base) {
        return static_cast<std::byte*>(base) + (-reinterpret_cast<std::uintptr_t>(base) % kCacheLine);
    }

    void* base_;
};

class MappedBlock final : public Block {
public:
    MappedBlock(void* data, Index bytes) : Block(data, bytes), bytes_(bytes) {}
    ~MappedBlock() override { drop_mapping(data(), bytes_); }

private:
    Index bytes_;
};

class BorrowedBlock final : public Block {
public:
    BorrowedBlock(void* data, std::shared_ptr<void> owner) : Block(data, 0), owner_(std::move(owner)) {}

private:
    std::shared_ptr<void> owner_;
};

// A system that overcommits would grant more than this, and kill the process when it was written.
Index system_memory() {
    struct sysinfo info{};
    sysinfo(&info);
    return static_cast<Index>((info.totalram + info.totalswap) * info.mem_unit);
}

void require_within_system_memory(Index bytes) {
    static const Index limit = system_memory();
    if (bytes <= limit) return;
    throw OutOfMemory(text("out of host memory: cannot allocate ", Bytes{bytes}, " on a machine with ", Bytes{limit}));
}

std::shared_ptr<Block> allocate_host(Index bytes, Fill fill) {
    require_within_system_memory(bytes);
    if (bytes >= kMappedBytes) {
        if (void* data = take_mapping(bytes, fill)) return std::make_shared<MappedBlock>(data, bytes);
    } else if (void* base =
                   fill == Fill::zeros ? std::calloc(bytes + kCacheLine, 1) : std::malloc(bytes + kCacheLine)) {
        return std::make_shared<HeapBlock>(base, bytes);
    }
    throw OutOfMemory(text("out of host memory: cannot allocate ", Bytes{bytes}));
}

}  // namespace

Block::Block(void* data, Index owned) : data_(static_cast<std::byte*>(data)), owned_(owned) {
    live_bytes.fetch_add(owned_, std::memory_order_relaxed);
}

Block::~Block() { live_bytes.fetch_sub(owned_, std::memory_order_relaxed); }

std::shared_ptr<Block> with_second_try(const std::function<std::shared_ptr<Block>()>& attempt) {
    try {
        return attempt();
    } catch (const OutOfMemory&) {
        // Nothing can be released until a capture ends.
        if (current_capture() != nullptr) throw;
    }
    const Collector collector = thread_collector();
    if (collector.collect != nullptr) collector.collect(collector.state);
    if (gpu_in_use()) gpu().trim();
    return attempt();
}

std::shared_ptr<Block> allocate(Device device, Index bytes, Fill fill) {
    const auto attempt = [&] {
        return device.is_host() ? allocate_host(bytes, fill) : gpu().allocate(device, bytes, fill);
    };
    return with_second_try(std::cref(attempt));
}

std::shared_ptr<Block> allocate_pinned(Index bytes, Fill fill) {
    require_within_system_memory(bytes);
    auto block = with_second_try([&] { return gpu().allocate_pinned(bytes); });
    if (fill == Fill::zeros) std::memset(block->data(), 0, bytes);
    return block;
}

void require_address_space(Index bytes, const std::string& user) {
    with_second_try([&] {
        if (can_map(bytes)) return nullptr;
        throw OutOfMemory(text("out of host memory: ", user, " ", Bytes{bytes},
                               " of address space; raise ulimit -v, or lower OMP_NUM_THREADS"));
    });
}

std::shared_ptr<Block> borrow(Device device, void* data, std::shared_ptr<void> owner) {
    auto block = device.is_host() ? std::make_shared<BorrowedBlock>(data, std::move(owner))
                                  : gpu().borrow(device, data, std::move(owner));
    block->expose();
    return block;
}

Index allocated_bytes() { return live_bytes.load(std::memory_order_relaxed); }

Collector& thread_collector() {
    thread_local Collector collector;
    return collector;
}

}  // namespace nerv
