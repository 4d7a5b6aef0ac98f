// What every file of the CUDA module uses: checked calls, and the state of each GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>

#include "core/capture.h"
#include "core/error.h"
#include "core/gpu.h"

namespace nerv::cuda {

/// Raises an error if a CUDA call has failed.
void check(cudaError_t status);

/// Makes `device` the one that CUDA calls on this thread refer to.
void activate(Device device);

/// The device that this thread, or else another, has last made active.
std::optional<Device> device_in_use();

/// Call before using a stream or an event on any thread: otherwise CUDA makes a context on GPU 0 for a new one.
void share_context();

/// The oldest compute capability that the kernels were compiled for, such as 75.
int oldest_architecture();

/// Whether a kernel that is launched now may be set up while the one before it runs, on a GPU that can do so.
bool may_start_early();

/// The device of the running kernel, and the stream to queue its work on.
Device active_device();
cudaStream_t active_stream();
int device_limit(cudaDeviceAttr which);
inline int multiprocessor_count() { return device_limit(cudaDevAttrMultiProcessorCount); }

/// Device memory for a kernel's own use. It may be dropped as soon as the work is queued.
template <class T>
class Scratch {
public:
    explicit Scratch(Index count)
        : block_(count > 0 ? allocate(active_device(), count * Index{sizeof(T)}, Fill::none) : nullptr) {}

    T* get() const { return block_ ? reinterpret_cast<T*>(block_->data()) : nullptr; }

private:
    std::shared_ptr<Block> block_;
};

/// For destructors, which cannot raise: runs CUDA calls unless the process has forked, and forgets their errors.
template <class Calls>
void release_quietly(Calls calls) noexcept {
    if (!gpu_in_use()) return;
    try {
        share_context();
        calls();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken context fails the next op too.
    }
    cudaGetLastError();
}

}  // namespace nerv::cuda
