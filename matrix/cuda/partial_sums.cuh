// The second half of a sum that many blocks share.
#pragma once

#include "cuda/early.cuh"

namespace nerv::cuda {

inline constexpr int kAdders = kThreads / kWarp;

template <class C>
static __global__ void add_partials(const View out, const C* partials, Index count) {
    __shared__ double passed[kAdders][kWarp];
    await_previous_kernel();
    const Index at = Index{blockIdx.x} * kWarp + threadIdx.x;
    double total = 0;
#pragma unroll 8
    for (Index k = threadIdx.y; k < (at < out.size() ? count : 0); k += kAdders) total += partials[k * out.size() + at];
    passed[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y != 0 || at >= out.size()) return;
    for (int k = 1; k < kAdders; ++k) total += passed[k][threadIdx.x];
    out.set(at / out.ncol, at % out.ncol, total);
}

/// Adds up `count` contiguous matrices of the shape of `out`, in a fixed order.
template <class C>
static void finish_partial_sums(const View& out, const C* partials, Index count) {
    start_early(add_partials<C>, {blocks_for(out.size(), kWarp), {kWarp, kAdders}}, out, partials, count);
}

}  // namespace nerv::cuda
