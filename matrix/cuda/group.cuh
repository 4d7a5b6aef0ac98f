// A group is the threads of a block that share threadIdx.y: part of a warp, or else the whole block.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/launch.cuh"

namespace nerv::cuda {

/// A block of groups, each of at least `threads` threads but no more than `limit`.
inline dim3 block_of_groups(Index threads, Index limit) {
    const auto wanted = static_cast<unsigned>(std::clamp<Index>(threads, 1, limit));
    if (wanted > kWarp) return {static_cast<unsigned>(round_up(wanted, kWarp))};
    return {std::bit_ceil(wanted), kThreads / std::bit_ceil(wanted)};
}

__device__ inline Index group_number() { return Index{blockIdx.x} * blockDim.y + threadIdx.y; }

/// Gives each thread the merge of its group's values, in a fixed order. Every thread of the block must call it.
template <class T, class Merge, class Exchange>
__device__ T across_group(T value, Merge merge, Exchange exchange) {
    for (unsigned distance = min(blockDim.x, kWarp) / 2; distance > 0; distance /= 2) {
        value = merge(value, exchange(value, distance));
    }
    if (blockDim.x <= kWarp) return value;
    __shared__ T of_warp[kWarp];
    __syncthreads();
    if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = merge(value, of_warp[warp]);
    return value;
}

/// The value of the thread whose number differs by the bit `distance`.
template <class T>
__device__ T from_partner(T value, unsigned distance) {
    return __shfl_xor_sync(~0U, value, static_cast<int>(distance));
}

template <class T, class Merge>
__device__ T across_group(T value, Merge merge) {
    return across_group(value, merge, [](T x, unsigned distance) { return from_partner(x, distance); });
}

}  // namespace nerv::cuda
