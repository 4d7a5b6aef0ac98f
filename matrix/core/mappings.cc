#include "core/mappings.h"

#include <sys/mman.h>

#include <atomic>
#include <mutex>
#include <utility>

#include "core/units.h"

namespace nerv {
namespace {

// What one run of the collector frees, with a result to spare.
constexpr Index kMostSpareBytes = 192 * kMiB;
constexpr Index kMostSpares = 128;

struct Mapping {
    void* data;
    Index bytes;
};

// Nobody waits for this, because a fork may have copied it while another thread held it.
std::mutex mutex;
Mapping spares[kMostSpares];
Index spare_count = 0;
Index spare_bytes = 0;

std::atomic<Index> taken_bytes{0};

Mapping remove_spare(Index k) {
    spare_bytes -= spares[k].bytes;
    return std::exchange(spares[k], spares[--spare_count]);
}

void unmap_spares_beyond(Index bytes) {
    while (spare_bytes > bytes) {
        const Mapping last = remove_spare(spare_count - 1);
        munmap(last.data, last.bytes);
    }
}

}  // namespace

void* take_mapping(Index bytes, Fill fill) {
    taken_bytes += bytes;
    if (const std::unique_lock lock(mutex, std::try_to_lock); lock.owns_lock()) {
        for (Index k = spare_count - 1; k >= 0 && fill == Fill::none; --k) {
            if (spares[k].bytes == bytes) return remove_spare(k).data;
        }
        unmap_spares_beyond(0);
    }
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

void drop_mapping(void* data, Index bytes) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock.owns_lock() || spare_count == kMostSpares) {
        munmap(data, bytes);
        return;
    }
    spares[spare_count++] = {data, bytes};
    spare_bytes += bytes;
    unmap_spares_beyond(kMostSpareBytes);
}

bool can_map(Index bytes) {
    if (const std::unique_lock lock(mutex, std::try_to_lock); lock.owns_lock()) unmap_spares_beyond(0);
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return data != MAP_FAILED && munmap(data, bytes) == 0;
}

Index mapped_so_far() { return taken_bytes; }

}  // namespace nerv
