#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "cuda/device/runtime.h"

namespace nerv::cuda {

/// Small blocks that were dropped, kept for the stream that used them. The driver's pool takes as long to hand one
/// out and take it back as a small op takes to run.
class Spares {
public:
    /// A block of this size that only earlier work on `stream` has used, or null.
    void* take(cudaStream_t stream, Index bytes);
    /// False if the block is too large to keep.
    bool keep(cudaStream_t stream, void* data, Index bytes);
    /// Gives back to the driver's pool those of one stream, or by default of all.
    void release(cudaStream_t only = nullptr);
    Index bytes() const;

private:
    mutable std::recursive_mutex mutex_;
    std::map<std::pair<cudaStream_t, Index>, std::vector<void*>> blocks_;
    Index bytes_ = 0;
};

}  // namespace nerv::cuda
