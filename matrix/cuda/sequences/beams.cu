#include "kernels/beams.h"

#include "cuda/early.cuh"

namespace nerv::cuda {
namespace {

// Windows take different branches, so each has a block of one thread.
__global__ void extend_window(const __grid_constant__ kernels::ExtendBeams kernel) {
    await_previous_kernel();
    kernel.extend(static_cast<int>(blockIdx.x));
}

void extend_beams(const kernels::ExtendBeams& kernel) {
    start_early(extend_window, {blocks_for(kernel.progress.nrow, 1), 1}, kernel);
}

__global__ void put_elements(const kernels::PutRows kernel) {
    const PackPlace<1> at(kernel.in);
    await_previous_kernel();
    if (at.count > 0 && kernel.has_place(at.row))
        kernel.cache.set(kernel.places[at.row], at.col, kernel.in.get<float>(at.row, at.col));
}

void put_rows(const kernels::PutRows& kernel) {
    start_early(put_elements, {blocks_for(kernel.in.size(), kThreads), kThreads}, kernel);
}

// A block takes every gridDim.y-th row of one move.
__global__ void copy_parent(const kernels::FollowParents kernel, const Index element_bytes) {
    using Bytes = Pack<std::uint8_t, 16>;
    await_previous_kernel();
    const auto [to, from, nrow] = kernel.move(blockIdx.x);
    auto* data = static_cast<std::uint8_t*>(kernel.caches.data);
    const Index width = kernel.caches.ncol * element_bytes;
    const Index stride = kernel.caches.stride * element_bytes;
    for (Index row = blockIdx.y; row < nrow; row += gridDim.y) {
        for (Index at = threadIdx.x * Index{sizeof(Bytes)}; at < width; at += kThreads * Index{sizeof(Bytes)}) {
            const Bytes bytes = Bytes::load(data + (from + row) * stride + at, width - at);
            bytes.store(data + (to + row) * stride + at, width - at);
        }
    }
}

void follow_parents(const kernels::FollowParents& kernel) {
    const unsigned moves = blocks_for(kernel.caches.nrow, kernel.capacity);
    start_early(copy_parent, {{moves, blocks_for(32 * multiprocessor_count(), moves)}, kThreads}, kernel,
                size_of(kernel.caches.type));
}

const CudaKernels kRegistered(extend_beams, put_rows, follow_parents);

}  // namespace
}  // namespace nerv::cuda
