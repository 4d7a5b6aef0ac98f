#pragma once

#include <map>
#include <set>

#include "cuda/device/streams.h"

namespace nerv::cuda {

/// A capture, with what the graph will have to keep alive.
class Recording : public Capture {
public:
    /// Notes that work on `stream` uses `block`.
    void keep(std::shared_ptr<Block> block, const CudaStream& stream);
    void* workspace_for(const CudaStream& stream);
    void set_workspace(const CudaStream& stream, void* workspace) { workspaces_[stream.get()] = workspace; }
    /// Memory for work on `stream` that is all queued before the next call, which may give the same.
    std::shared_ptr<Block> passing_block(const CudaStream& stream, Index bytes);

    std::set<std::shared_ptr<Block>> blocks;

private:
    struct Passing {
        std::shared_ptr<Block> block;
        Index bytes = 0;
    };

    std::map<cudaStream_t, void*> workspaces_;
    std::map<cudaStream_t, Passing> passing_;
};

inline Recording* current_recording() { return static_cast<Recording*>(current_capture()); }

std::shared_ptr<Graph> capture_graph(Device device, const std::function<void()>& body);

}  // namespace nerv::cuda
