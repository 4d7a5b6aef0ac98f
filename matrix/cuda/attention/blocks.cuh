// What the kernels of attention share. A launch depends only on the numbers of rows and of utterances, and each block
// finds its own work from the starts, so one captured graph serves every batch of that size.
#pragma once

#include <numbers>

#include "cuda/device/brief_scratch.h"
#include "cuda/early.cuh"
#include "kernels/attention.h"

namespace nerv::cuda::attention {

using kernels::Attention;
using kernels::AttentionGradient;
using kernels::Lengths;
using kernels::Pairing;
using kernels::Pairings;
using kernels::Span;

/// A tile of scores has so many queries, and so many keys.
inline constexpr int kSide = 64;

/// Each returns false if it cannot take these operands on this GPU.
bool try_for_few_queries(const Attention& kernel);
bool try_on_tensor_cores(const Attention& kernel);
bool try_on_tensor_cores(const AttentionGradient& kernel);

/// Pieces of kSide rows that each lie within one utterance, or in the tail. Utterance u's begin at slot
/// start / kSide + u, which needs no sum over those before it, and leaves at most one slot of each empty.
struct Slot {
    Pairing pairing;
    Span rows;

    static Index count(const Lengths& side) { return side.frames / kSide + side.count + 1; }

    __device__ __forceinline__ Slot(const Pairings& pairings, bool is_of_keys, int slot) {
        const Lengths& side = is_of_keys ? pairings.keys : pairings.queries;
        const auto first_slot = [&](int utterance) { return Pairings::start(side, utterance) / kSide + utterance; };
        const int utterance = last_utterance(pairings.count(), [&](int other) { return first_slot(other) <= slot; });
        const int first = (slot - first_slot(utterance)) * kSide;
        pairing = pairings[utterance];
        rows = Span{first, first + kSide}.within(is_of_keys ? pairing.keys : pairing.queries);
    }
};

/// A tile's scores use a band of 2 kSide rows of the table of distances: its query i and key j use row j - i + kSide of
/// the band. This is the table's row at which that starts.
__device__ inline int band_start(const Attention& kernel, const Pairing& pairing, int first_query, int first_key) {
    return kernel.distances.zero + first_key - first_query - pairing.shift - kSide;
}

/// The gradient at the table of distances, with that at its biases in further columns, in parts that are then summed in
/// a fixed order. A block takes a share of the tiles whose band starts at row (diagonal - 1) kSide. Each half of the
/// band goes to a part of its own, so each element has one writer.
template <class C>
struct TableParts {
    C* data;
    int nrow, ncol, diagonals, shares, slots;

    __device__ C* row(int share, int half, int number) const {
        return data + ((2 * share + half) * Index{nrow} + number) * ncol;
    }

    __device__ int diagonal(unsigned block) const { return static_cast<int>(block) % diagonals; }
    __device__ int share(unsigned block) const { return static_cast<int>(block) / diagonals; }
};

/// The first key of a slot's tile on a diagonal. It may lie outside the utterance.
__device__ inline int key_on_diagonal(const Attention& kernel, const Slot& slot, int diagonal) {
    return (diagonal - 1) * kSide - band_start(kernel, slot.pairing, slot.rows.first, 0);
}

__device__ inline bool has_scores(const Slot& slot, int first_key) {
    const Span keys = slot.pairing.keys_of(slot.rows);
    return slot.rows.size() > 0 && max(first_key, keys.first) < min(first_key + kSide, keys.stop);
}

template <class C>
__global__ void sum_parts(const TableParts<C> parts, const View at_table, const View at_biases, const C scale) {
    await_previous_kernel();
    const auto row = static_cast<int>(thread_number() / parts.ncol);
    const Index col = thread_number() % parts.ncol;
    if (row >= parts.nrow) return;
    C sum = 0;
#pragma unroll 4
    for (int share = 0; share < parts.shares; ++share)
        sum += parts.row(share, 0, row)[col] + parts.row(share, 1, row)[col];
    col < at_table.ncol ? at_table.set(row, col, sum * scale) : at_biases.set(row, col - at_table.ncol, sum * scale);
}

/// Calls `fill(parts)` to queue the kernel that writes them, and then sums them.
template <class C, class Fill>
void find_table_gradient(const AttentionGradient& kernel, const Fill& fill) {
    const Attention& forward = kernel.forward;
    const Index nrow = kernel.at_table.nrow;
    const Index ncol = kernel.at_table.ncol + forward.heads;
    const Index diagonals = ceil_div(nrow, kSide) + 1;
    const Index slots = Slot::count(forward.pairings.queries);
    const Index wanted = std::min(slots, ceil_div(6 * multiprocessor_count(), diagonals * forward.heads));
    const Index shares = std::clamp<Index>(BriefScratch<C>::kSharedCount / (2 * nrow * ncol), 1, wanted);
    const BriefScratch<C> room(2 * shares * nrow * ncol);
    const TableParts<C> parts{room.get(),
                              static_cast<int>(nrow),
                              static_cast<int>(ncol),
                              static_cast<int>(diagonals),
                              static_cast<int>(shares),
                              static_cast<int>(slots)};
    fill(parts);
    start_early(sum_parts<C>, {blocks_for(nrow * ncol, kThreads), kThreads}, parts, kernel.at_table, kernel.at_biases,
                static_cast<C>(forward.scale));
}

/// A block for each head of each of `count` things. Neighbouring blocks then read the same rows.
inline unsigned blocks_of_heads(const Attention& kernel, Index count) { return blocks_for(count * kernel.heads, 1); }
__device__ inline int own_head(const Attention& kernel) { return static_cast<int>(blockIdx.x % kernel.heads); }
__device__ inline int own_number(const Attention& kernel) { return static_cast<int>(blockIdx.x / kernel.heads); }

/// The rotation of a pair of columns at a position, well enough for 16 bits.
struct QuickTurn {
    float cos, sin;

    /// In whole turns a frame.
    static __device__ float rate(int pair, int width) {
        const float exponent = -2 * static_cast<float>(kernels::kLog2OfRateRange) / static_cast<float>(width);
        return exp2f(exponent * static_cast<float>(pair)) * (0.5F * std::numbers::inv_pi_v<float>);
    }

    __device__ QuickTurn(int position, float rate) {
        const auto frames = static_cast<float>(position);
        __sincosf(fmaf(frames, rate, -rintf(frames * rate)) * (2 * std::numbers::pi_v<float>), &sin, &cos);
    }
};

inline void unrotate(const AttentionGradient& kernel) {
    if (!kernel.is_rotary) return;
    launch(active_device(), kernel.unrotation_of_q());
    launch(active_device(), kernel.unrotation_of_k());
}

}  // namespace nerv::cuda::attention
