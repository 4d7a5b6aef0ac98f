#include "cuda/device/spares.h"

#include "core/units.h"

namespace nerv::cuda {
namespace {

constexpr Index kLargestBlock = 64 * kKiB;
constexpr Index kMostBytes = 16 * kMiB;

}  // namespace

void* Spares::take(cudaStream_t stream, Index bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = blocks_.find({stream, bytes});
    if (found == blocks_.end() || found->second.empty()) return nullptr;
    void* data = found->second.back();
    found->second.pop_back();
    bytes_ -= bytes;
    return data;
}

bool Spares::keep(cudaStream_t stream, void* data, Index bytes) {
    if (bytes > kLargestBlock) return false;
    const std::scoped_lock lock(mutex_);
    // Sizes that are no longer wanted must not hold the room for ever.
    if (bytes_ + bytes > kMostBytes) release(stream);
    if (bytes_ + bytes > kMostBytes) return false;
    blocks_[{stream, bytes}].push_back(data);
    bytes_ += bytes;
    return true;
}

void Spares::release(cudaStream_t only) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(blocks_, [&](const auto& entry) {
        const auto& [stream, bytes] = entry.first;
        if (only != nullptr && stream != only) return false;
        for (void* data : entry.second) {
            cudaFreeAsync(data, stream);
            bytes_ -= bytes;
        }
        return true;
    });
}

Index Spares::bytes() const {
    const std::scoped_lock lock(mutex_);
    return bytes_;
}

}  // namespace nerv::cuda
