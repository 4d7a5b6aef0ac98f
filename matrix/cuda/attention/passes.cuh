// What attention and its gradient share on tensor cores, in BFloat16, for sm_80 and later. A block keeps kSide rows of
// one side, and the other side's rows pass by, a tile at a time.
#pragma once

#include "cuda/attention/band.cuh"
#include "kernels/reduce.h"

namespace nerv::cuda::attention {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
// Functions then go unused.
#pragma nv_diag_suppress 177
inline constexpr bool kHasInstructions = false;
#else
inline constexpr bool kHasInstructions = true;
#endif

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// What a launch works out beforehand.
struct Plan {
    int width, value_width;
    float scale, log2_scale;
    bool has_units;  // every head's rows are whole units of 16 bytes
    bool unrotates;
};

struct Nothing {};

// A block's shared memory. It keeps `kKept` matrices, and has two turns of the two that pass by.
template <int kPanels, bool kRelative, int kKept>
struct Room {
    Panel kept[kKept][kPanels];
    Panel passing[2][2][kPanels];
    // The next tile shares one half of this one's band.
    [[no_unique_address]] std::conditional_t<kRelative, Band<kPanels, 3>, Nothing> band;
    float log_sums[2][kSide], deltas[2][kSide];
};

template <class Layout>
__device__ __forceinline__ Layout& own_room() {
    extern __shared__ __align__(1024) std::byte memory[];
    return *reinterpret_cast<Layout*>(memory);
}

// One head of one utterance.
struct Operands {
    const Attention& kernel;
    const Plan& plan;
    const Pairing& pairing;
    int head = own_head(kernel);

    __device__ HeadRows by_query(const View& all, int width) const {
        return {all, head, width, pairing.query_row, pairing.queries};
    }
    __device__ HeadRows by_key(const View& all, int width) const {
        return {all, head, width, pairing.key_row, pairing.keys};
    }
    __device__ HeadRows q() const { return by_query(kernel.q, plan.width); }
    __device__ HeadRows k() const { return by_key(kernel.k, plan.width); }
    __device__ HeadRows v() const { return by_key(kernel.v, plan.value_width); }
    __device__ float* number(const View& all, int query) const {
        return all.row<float>(pairing.query_row + query) + head;
    }
};

// Which of the other side's rows a block's own rows go with.
template <bool kByKey>
class Mask {
public:
    __device__ __forceinline__ Mask(const Pairing& pairing, int first) {
        const auto of = [&](int row) { return kByKey ? pairing.queries_of(row) : pairing.keys_of(row); };
        const int count = kByKey ? pairing.keys : pairing.queries;
        const Span top = of(first);
        const Span bottom = of(min(first + kSide, count) - 1);
        all_ = {bottom.first, top.stop};
#pragma unroll
        for (int side = 0; side < 2; ++side)
            own_[side] = first + own_row(side) < count ? of(first + own_row(side)) : Span{};
    }

    // Rows past the utterance's end may be left as they are.
    __device__ __forceinline__ void apply(Tile& scores, int first) const {
        if (first < all_.first || first + kSide > all_.stop) apply_to_all(scores, first);
    }

    __device__ __forceinline__ void apply_to_all(Tile& scores, int first) const {
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            const Span seen = own_[side_of(k)];
            if (static_cast<unsigned>(first + col_of(k) - seen.first) >= seen.size()) scores.at[k] = kLowest<float>;
        }
    }

private:
    Span all_, own_[2];
};

template <class Merge>
__device__ __forceinline__ float across_row(float value, const Merge& merge) {
    value = merge(value, __shfl_xor_sync(~0U, value, 1));
    return merge(value, __shfl_xor_sync(~0U, value, 2));
}

__device__ __forceinline__ float row_sum(float value) {
    return across_row(value, [](float a, float b) { return a + b; });
}

template <int kPanels>
__device__ __forceinline__ void start_all(Tile (&sums)[kPanels], const Rounded& a, const Panel (&b)[kPanels]) {
#pragma unroll
    for (int p = 0; p < kPanels; ++p) sums[p].start(a, b[p]);
}

template <int kPanels>
__device__ __forceinline__ void await_all(Tile (&sums)[kPanels]) {
#pragma unroll
    for (Tile& tile : sums) tile.await();
}

// Takes the keys that a slot's queries see through the room, and calls `visit(turn, key)` for each tile. Turn -1
// comes while the first is on its way.
template <bool kRelative, class Layout, class Visit>
__device__ __forceinline__ void pass_keys(Layout& room, const Operands& operands, Span queries, const Visit& visit) {
    const Span keys = operands.pairing.keys_of(queries);
    const HeadRows k = operands.k();
    const HeadRows v = operands.v();
    const bool has_units = operands.plan.has_units;
    const int band = band_start(operands.kernel, operands.pairing, queries.first, keys.first);
    if constexpr (kRelative) room.band.fetch_half(0, operands.kernel, band, has_units);
    for (int turn = -1, key = keys.first - kSide; key < keys.stop; ++turn, key += kSide) {
        if (turn >= 0) await_copies();
        if (key + kSide < keys.stop) {
            fetch(room.passing[(turn + 1) & 1][0], k, key + kSide, has_units);
            fetch(room.passing[(turn + 1) & 1][1], v, key + kSide, has_units);
            if constexpr (kRelative)
                room.band.fetch_half(turn + 2, operands.kernel, band + (turn + 2) * kSide, has_units);
        }
        visit(turn, key);
    }
    await_copies();
}

// Starts on the scores of some queries. The band's halves are at `turn` and after it.
template <bool kRelative, class Layout, int kPanels>
__device__ __forceinline__ void start_scores(Tile& scores, Layout& room, const Panel (&q)[kPanels],
                                             const Panel (&k)[kPanels], int turn) {
    if constexpr (kRelative) scores = room.band.template scores<false>(q, room.band[turn], room.band[turn + 1]);
    scores.start<kRelative>(q, k);
}

// How many blocks should fit a multiprocessor's registers.
constexpr int blocks_each(int panels, bool is_relative, int if_plain) {
    if (panels > 1) return is_relative ? 1 : 2;
    return is_relative ? 2 : if_plain;
}

// Code for an older GPU lacks the instructions, even when the driver compiles it anew for a later one.
template <class Function>
bool can_run(Function function, std::size_t shared_bytes) {
    return attributes_of(function).ptxVersion >= 80 && static_cast<Index>(shared_bytes) <= shared_room(function);
}

template <class Function, class Kernel>
void start_slots(Function function, const Attention& forward, const Lengths& side, Index bytes, const Kernel& kernel,
                 const Plan& plan) {
    const unsigned blocks = blocks_of_heads(forward, Slot::count(side));
    start_early(function, {blocks, kWarpgroup, bytes}, kernel, plan);
}

/// Calls `try_passes<kPanels, kRelative>(plan)`, if the operands suit the tensor cores.
template <class Try>
bool try_operands(const Attention& forward, std::initializer_list<View> gradients, const Try& try_passes) {
    const int widest = std::max(forward.width(), forward.value_width());
    std::uint32_t alignments = 2 * (forward.width() | forward.value_width());
    Index longest_stride = 0;
    for (const auto& views : {gradients, {forward.out, forward.q, forward.k, forward.v, forward.distances.table}}) {
        for (const View& view : views) {
            alignments |= view.alignment();
            longest_stride = std::max(longest_stride, view.stride);
        }
    }
    if (forward.q.type != Type::BFloat16 || widest > 2 * kSide || alignments % 4 != 0 || longest_stride >= 1 << 24)
        return false;
    const auto scale = static_cast<float>(forward.scale);
    const Plan plan{forward.width(), forward.value_width(), scale, scale * kLog2E, alignments % 16 == 0, false};
    if (forward.distances.are_given())
        return widest > kSide ? try_passes.template operator()<2, true>(plan)
                              : try_passes.template operator()<1, true>(plan);
    return widest > kSide ? try_passes.template operator()<2, false>(plan)
                          : try_passes.template operator()<1, false>(plan);
}

}  // namespace nerv::cuda::attention
