// Attention's gradient on tensor cores. It works the scores out again, once for the queries and once for the keys. That
// is two more products than one pass would need, but no sum is shared between blocks, so it repeats to the bit.
#include "cuda/attention/passes.cuh"

namespace nerv::cuda::attention {
namespace {

// Takes the gradient at rotated rows back through the rotation. A thread has both columns of each of its pairs.
template <int kPanels>
__device__ __forceinline__ void unrotate(Tile (&sums)[kPanels], int first_position) {
    constexpr int kHalf = kPanels * kOwn / 2;
#pragma unroll
    for (int k = 0; k < kHalf; ++k) {
        const QuickTurn turn(first_position + row_of(k), QuickTurn::rate(col_of(k), kPanels * kSide));
        float& low = sums[0].at[k];
        float& high = sums[kPanels - 1].at[(k + kHalf) % kOwn];
        const float turned = low * turn.cos + high * turn.sin;
        high = high * turn.cos - low * turn.sin;
        low = turned;
    }
}

// The product of a row of the result and of its gradient.
template <int kPanels>
__device__ __forceinline__ float delta_of(const Panel (&out)[kPanels], const Panel (&at_out)[kPanels], int row) {
    float sum = 0;
#pragma unroll
    for (int n = 0; n < 2 * kPanels; ++n) {
        const int unit = n % 2 + own_lane() % 4 * 2;
        const auto a = std::bit_cast<Pack<BFloat16, 8>>(*out[n / 2].unit(row, unit));
        const auto b = std::bit_cast<Pack<BFloat16, 8>>(*at_out[n / 2].unit(row, unit));
#pragma unroll
        for (int k = 0; k < 8; ++k) sum += convert<float>(a.at[k]) * convert<float>(b.at[k]);
    }
    return row_sum(sum);
}

// What the gradient needs to know of a thread's two queries.
struct OwnQueries {
    float log_sums[2], deltas[2];

    __device__ __forceinline__ void read(const Operands& operands, const View& from, int first, float (&to)[2],
                                         float factor) {
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const int query = first + own_row(side);
            to[side] = query < operands.pairing.queries ? *operands.number(from, query) * factor : 0;
        }
    }

    // Turns masked scores into the gradient at them. `at_weights` is on its way to being that at their softmax.
    __device__ __forceinline__ void go_back(Tile& scores, Tile& at_weights, const Plan& plan) const {
#pragma unroll
        for (int k = 0; k < kOwn; ++k)
            scores.at[k] = quick_exp2(fmaf(scores.at[k], plan.log2_scale, -log_sums[side_of(k)]));
        at_weights.await();
#pragma unroll
        for (int k = 0; k < kOwn; ++k) scores.at[k] *= at_weights.at[k] - deltas[side_of(k)];
    }
};

// It also leaves the deltas for the later kernels.
template <int kPanels, bool kRelative>
__device__ __forceinline__ void go_back_to_queries(const AttentionGradient& kernel, const Plan& plan) {
    auto& room = own_room<Room<kPanels, kRelative, 2>>();
    const Attention& forward = kernel.forward;
    const Slot slot(forward.pairings, false, own_number(forward));
    if (slot.rows.size() == 0) return;
    const Operands operands{forward, plan, slot.pairing};
    const int first = slot.rows.first;
    fetch(room.kept[0], operands.q(), first, plan.has_units);
    fetch(room.kept[1], operands.by_query(kernel.at_out, plan.value_width), first, plan.has_units);
    // The second turn is not needed yet.
    fetch(room.passing[1][0], operands.by_query(forward.out, plan.value_width), first, plan.has_units);
    const Mask<false> mask(slot.pairing, first);
    OwnQueries own;
    own.read(operands, forward.log_sums, first, own.log_sums, kLog2E);
    Tile at_q[kPanels] = {};
    pass_keys<kRelative>(room, operands, slot.rows, [&](int turn, int key) {
        if (turn < 0) {
            await_copies();
#pragma unroll
            for (int side = 0; side < 2; ++side) {
                own.deltas[side] = delta_of(room.passing[1][0], room.kept[1], own_row(side));
                const int query = first + own_row(side);
                if (own_lane() % 4 == 0 && query < slot.pairing.queries)
                    *operands.number(kernel.deltas, query) = own.deltas[side];
            }
            return;
        }
        Tile slopes;
        Tile at_weights;
        start_scores<kRelative>(slopes, room, room.kept[0], room.passing[turn & 1][0], turn);
        at_weights.start<false>(room.kept[1], room.passing[turn & 1][1]);
        slopes.await<1>();
        mask.apply(slopes, key);
        own.go_back(slopes, at_weights, plan);
        start_all(at_q, slopes.rounded(), room.passing[turn & 1][0]);
        if constexpr (kRelative) {
            Tile lows;
            Tile highs;
            room.band.template spread<false>(slopes, lows, highs);
            start_all(at_q, lows.rounded(), room.band[turn].rows);
            start_all(at_q, highs.rounded(), room.band[turn + 1].rows);
        }
        await_all(at_q);
    });
    if (!kRelative && plan.unrotates) unrotate(at_q, first + slot.pairing.shift);
    store(at_q, {plan.scale, plan.scale}, room.kept[0], operands.by_query(kernel.at_q, plan.width), first,
          plan.has_units);
}

// Its tiles have a row for each key.
template <int kPanels, bool kRelative>
__device__ __forceinline__ void go_back_to_keys(const AttentionGradient& kernel, const Plan& plan) {
    auto& room = own_room<Room<kPanels, kRelative, 2>>();
    const Attention& forward = kernel.forward;
    const Slot slot(forward.pairings, true, own_number(forward));
    if (slot.rows.size() == 0) return;
    const Operands operands{forward, plan, slot.pairing};
    const int first = slot.rows.first;
    fetch(room.kept[0], operands.k(), first, plan.has_units);
    fetch(room.kept[1], operands.v(), first, plan.has_units);
    const Mask<true> mask(slot.pairing, first);
    const Span queries = slot.pairing.queries_of(slot.rows);
    const HeadRows q = operands.q();
    const HeadRows at_out = operands.by_query(kernel.at_out, plan.value_width);
    const int band = band_start(forward, slot.pairing, queries.first, first) + kSide;
    if constexpr (kRelative) room.band.fetch_half(0, forward, band, plan.has_units);
    Tile at_k[kPanels] = {};
    Tile at_v[kPanels] = {};
    for (int turn = -1, query = queries.first - kSide; query < queries.stop; ++turn, query += kSide) {
        if (turn >= 0) await_copies();
        if (const int next = (turn + 1) & 1; query + kSide < queries.stop) {
            fetch(room.passing[next][0], q, query + kSide, plan.has_units);
            fetch(room.passing[next][1], at_out, query + kSide, plan.has_units);
            if constexpr (kRelative) room.band.fetch_half(turn + 2, forward, band - (turn + 2) * kSide, plan.has_units);
            if (const int place = static_cast<int>(threadIdx.x), row = query + kSide + place; place < kSide) {
                start_copy<4>(&room.log_sums[next][place], operands.number(forward.log_sums, row), row < q.nrow);
                start_copy<4>(&room.deltas[next][place], operands.number(kernel.deltas, row), row < q.nrow);
            }
        }
        if (turn < 0) continue;
        const auto& passing = room.passing[turn & 1];
        Tile weights;
        Tile slopes;
        if constexpr (kRelative)
            weights = room.band.template scores<true>(passing[0], room.band[turn + 1], room.band[turn]);
        weights.start<kRelative>(room.kept[0], passing[0]);
        slopes.start<false>(room.kept[1], passing[1]);
        weights.await<1>();
        mask.apply(weights, query);
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            weights.at[k] =
                quick_exp2(fmaf(weights.at[k], plan.log2_scale, -kLog2E * room.log_sums[turn & 1][col_of(k)]));
        }
        slopes.await();
#pragma unroll
        for (int k = 0; k < kOwn; ++k) slopes.at[k] = weights.at[k] * (slopes.at[k] - room.deltas[turn & 1][col_of(k)]);
        const Rounded rounded_weights = weights.rounded();
        const Rounded rounded_slopes = slopes.rounded();
        start_all(at_v, rounded_weights, passing[1]);
        start_all(at_k, rounded_slopes, passing[0]);
        await_all(at_v);
        await_all(at_k);
    }
    await_copies();
    if (!kRelative && plan.unrotates) unrotate(at_k, first);
    store(at_k, {plan.scale, plan.scale}, room.kept[0], operands.by_key(kernel.at_k, plan.width), first,
          plan.has_units);
    store(at_v, {1, 1}, room.kept[1], operands.by_key(kernel.at_v, plan.value_width), first, plan.has_units);
}

template <int kPanels>
struct DiagonalRoom {
    Panel q[kPanels], at_out[kPanels], k[kPanels], v[kPanels];
    Band<kPanels, 2> band;
};

template <int kPanels>
__device__ __forceinline__ void go_back_to_distances(const AttentionGradient& kernel, const Plan& plan,
                                                     const TableParts<float>& parts) {
    auto& room = own_room<DiagonalRoom<kPanels>>();
    const Attention& forward = kernel.forward;
    const int diagonal = parts.diagonal(own_number(forward));
    const int share = parts.share(own_number(forward));
    for (int half = 0; half < 2; ++half)
        room.band.fetch_half(half, forward, (diagonal - 1 + half) * kSide, plan.has_units);
    Tile at_band[2][kPanels] = {};
    float at_biases[2][2] = {};
    for (int number = share; number < parts.slots; number += parts.shares) {
        const Slot slot(forward.pairings, false, number);
        const int key = key_on_diagonal(forward, slot, diagonal);
        if (!has_scores(slot, key)) continue;
        const Operands operands{forward, plan, slot.pairing};
        const int first = slot.rows.first;
        __syncthreads();
        fetch(room.q, operands.q(), first, plan.has_units);
        fetch(room.at_out, operands.by_query(kernel.at_out, plan.value_width), first, plan.has_units);
        fetch(room.k, operands.k(), key, plan.has_units);
        fetch(room.v, operands.v(), key, plan.has_units);
        OwnQueries own;
        own.read(operands, forward.log_sums, first, own.log_sums, kLog2E);
        own.read(operands, kernel.deltas, first, own.deltas, 1);
        const Mask<false> mask(slot.pairing, first);
        await_copies();
        Tile slopes;
        Tile at_weights;
        start_scores<true>(slopes, room, room.q, room.k, 0);
        at_weights.start<false>(room.at_out, room.v);
        slopes.await<1>();
        mask.apply_to_all(slopes, key);
        own.go_back(slopes, at_weights, plan);
        Tile halves[2];
        room.band.template spread<true>(slopes, halves[0], halves[1]);
#pragma unroll
        for (int k = 0; k < 2 * kOwn; ++k) at_biases[k / kOwn][side_of(k)] += halves[k / kOwn].at[k % kOwn];
        const Rounded lows = halves[0].rounded();
        const Rounded highs = halves[1].rounded();
        start_all(at_band[0], lows, room.q);
        start_all(at_band[1], highs, room.q);
        await_all(at_band[0]);
        await_all(at_band[1]);
    }
    await_copies();
#pragma unroll
    for (int n = 0; n < 4; ++n) {
        const int half = n / 2;
        const int side = n % 2;
        const int number = (diagonal - 1 + half) * kSide + own_row(side);
        const float at_bias = row_sum(at_biases[half][side]);
        if (!Span{0, parts.nrow}.holds(number)) continue;
        float* row = parts.row(share, half, number);
        if (own_lane() % 4 == 0) row[forward.q.ncol + own_head(forward)] = at_bias;
#pragma unroll
        for (int k = 0; k < kPanels * kOwn; ++k) {
            if (side_of(k) != side || col_of(k) >= plan.width) continue;
            row[own_head(forward) * plan.width + col_of(k)] = at_band[half][k / kOwn].at[k % kOwn];
        }
    }
}

template <int kPanels, bool kRelative>
__global__ void __launch_bounds__(kWarpgroup, blocks_each(kPanels, kRelative, 3))
    attention_to_queries(const __grid_constant__ AttentionGradient kernel, const __grid_constant__ Plan plan) {
    await_previous_kernel();
    if constexpr (kHasInstructions) go_back_to_queries<kPanels, kRelative>(kernel, plan);
}

template <int kPanels, bool kRelative>
__global__ void __launch_bounds__(kWarpgroup, blocks_each(kPanels, kRelative, 3))
    attention_to_keys(const __grid_constant__ AttentionGradient kernel, const __grid_constant__ Plan plan) {
    await_previous_kernel();
    if constexpr (kHasInstructions) go_back_to_keys<kPanels, kRelative>(kernel, plan);
}

template <int kPanels>
__global__ void __launch_bounds__(kWarpgroup, 3 - kPanels)
    attention_to_distances(const __grid_constant__ AttentionGradient kernel, const __grid_constant__ Plan plan,
                           const TableParts<float> parts) {
    await_previous_kernel();
    if constexpr (kHasInstructions) go_back_to_distances<kPanels>(kernel, plan, parts);
}

template <int kPanels, bool kRelative>
bool try_passes(const AttentionGradient& kernel, Plan plan) {
    constexpr Index kBytes = sizeof(Room<kPanels, kRelative, 2>);
    const auto to_queries = attention_to_queries<kPanels, kRelative>;
    const auto to_keys = attention_to_keys<kPanels, kRelative>;
    if (!can_run(to_queries, kBytes)) return false;
    const Attention& forward = kernel.forward;
    plan.unrotates = kernel.is_rotary && !kRelative && plan.width == kPanels * kSide;
    start_slots(to_queries, forward, forward.pairings.queries, kBytes, kernel, plan);
    start_slots(to_keys, forward, forward.pairings.keys, kBytes, kernel, plan);
    if (!plan.unrotates) attention::unrotate(kernel);
    if constexpr (kRelative) {
        find_table_gradient<float>(kernel, [&](const TableParts<float>& parts) {
            const unsigned blocks = blocks_of_heads(forward, parts.diagonals * parts.shares);
            start_early(attention_to_distances<kPanels>, {blocks, kWarpgroup, sizeof(DiagonalRoom<kPanels>)}, kernel,
                        plan, parts);
        });
    }
    return true;
}

}  // namespace

bool try_on_tensor_cores(const AttentionGradient& kernel) {
    return try_operands(
        kernel.forward, {kernel.at_out, kernel.at_q, kernel.at_k, kernel.at_v},
        [&]<int kPanels, bool kRelative>(const Plan& plan) { return try_passes<kPanels, kRelative>(kernel, plan); });
}

}  // namespace nerv::cuda::attention
