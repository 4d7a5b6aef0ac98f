#pragma once

#include "cuda/device/streams.h"

namespace nerv::cuda {

/// Scratch for kernels that are queued with no product between them. It is the stream's workspace if that will do,
/// since a graph keeps whatever was allocated for it.
template <class T>
class BriefScratch {
public:
    static constexpr Index kSharedCount = CudaStream::kWorkspaceBytes / sizeof(T);

    explicit BriefScratch(Index count) : own_(count > kSharedCount ? count : 0) {}

    T* get() const {
        return own_.get() != nullptr ? own_.get() : static_cast<T*>(current_stream(active_device())->workspace());
    }

private:
    Scratch<T> own_;
};

}  // namespace nerv::cuda
