#include <vector>

#include "cuda/device/graph.h"
#include "cuda/launch.cuh"
#include "kernels/workspace.h"

namespace nerv::cuda {
namespace {

__global__ void set_origin(std::uint64_t* origin, std::uint64_t seed, std::uint64_t first_draw) {
    origin[0] = seed;
    origin[1] = first_draw;
}

// Ends the capture however its body leaves.
class CaptureScope {
public:
    CaptureScope(cudaStream_t stream, Recording& recording) : stream_(stream) {
        // Relaxed, because allocations go on outside the graph.
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
        current_capture() = &recording;
    }

    CaptureScope(const CaptureScope&) = delete;
    CaptureScope& operator=(const CaptureScope&) = delete;

    ~CaptureScope() {
        release_quietly([this] {
            if (current_capture() != nullptr) cudaStreamEndCapture(stream_, &graph_);
            if (graph_ != nullptr) cudaGraphDestroy(graph_);
        });
        current_capture() = nullptr;
    }

    cudaGraphExec_t finish() {
        current_capture() = nullptr;
        const cudaError_t status = cudaStreamEndCapture(stream_, &graph_);
        if (status == cudaErrorStreamCaptureUnjoined) {
            cudaGetLastError();
            fail("the first stream must wait for every other stream before the function returns");
        }
        check(status);
        cudaGraphExec_t ready = nullptr;
        check(cudaGraphInstantiate(&ready, graph_, cudaGraphInstantiateFlagUseNodePriority));
        return ready;
    }

private:
    cudaStream_t stream_;
    cudaGraph_t graph_ = nullptr;
};

class CudaGraph final : public Graph {
public:
    CudaGraph(Device device, const std::function<void()>& body)
        : device_(device), origin_(allocate(device, 2 * sizeof(std::uint64_t), Fill::none)) {
        Recording recording;
        recording.draw_origin = origin();
        CaptureScope scope(current_stream(device)->get(), recording);
        body();
        ready_ = scope.finish();
        draws_ = recording.draws;
        blocks_.assign(recording.blocks.begin(), recording.blocks.end());
    }

    CudaGraph(const CudaGraph&) = delete;
    CudaGraph& operator=(const CudaGraph&) = delete;

    ~CudaGraph() override {
        release_quietly([this] { cudaGraphExecDestroy(ready_); });
    }

    std::uint64_t draws() const override { return draws_; }

    void replay(std::uint64_t seed, std::uint64_t first_draw) override {
        gpu().activate(device_);
        for (const auto& block : blocks_) block->use();
        if (draws_ > 0) {
            origin_->use();
            start(set_origin, 1, 1, origin(), seed, first_draw);
        }
        check(cudaGraphLaunch(ready_, active_stream()));
    }

private:
    std::uint64_t* origin() const { return reinterpret_cast<std::uint64_t*>(origin_->data()); }

    Device device_;
    std::shared_ptr<Block> origin_;
    std::vector<std::shared_ptr<Block>> blocks_;
    std::uint64_t draws_ = 0;
    cudaGraphExec_t ready_ = nullptr;
};

void share_workspace(const kernels::ShareWorkspace& kernel) {
    std::optional<Matrix>& room = *kernel.room;
    if (!room) room = Matrix::packed(active_device(), Type::Byte, 1, CudaStream::kWorkspaceBytes);
    if (room->device() != active_device() || room->ncol() < CudaStream::kWorkspaceBytes)
        fail(*room, " is no workspace");
    current_recording()->set_workspace(*current_stream(active_device()), room->view().data);
}

const CudaKernels kRegistered(share_workspace);

}  // namespace

void Recording::keep(std::shared_ptr<Block> block, const CudaStream& stream) {
    blocks.insert(std::move(block));
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream.get(), &status));
    if (status == cudaStreamCaptureStatusNone)
        fail("to be captured, another stream must first wait for the one that began");
}

void* Recording::workspace_for(const CudaStream& stream) {
    void*& workspace = workspaces_[stream.get()];
    if (workspace == nullptr) workspace = allocate(stream.device(), CudaStream::kWorkspaceBytes, Fill::none)->data();
    return workspace;
}

std::shared_ptr<Block> Recording::passing_block(const CudaStream& stream, Index bytes) {
    Passing& last = passing_[stream.get()];
    if (!last.block || last.bytes < bytes) {
        // The graph keeps the outgrown blocks too, and doubling bounds their sum.
        const Index grown = std::max(bytes, 2 * last.bytes);
        last = {allocate(stream.device(), grown, Fill::none), grown};
    }
    return last.block;
}

std::shared_ptr<Graph> capture_graph(Device device, const std::function<void()>& body) {
    require_not_capturing("another capture");
    activate(device);
    return std::make_shared<CudaGraph>(device, body);
}

}  // namespace nerv::cuda
