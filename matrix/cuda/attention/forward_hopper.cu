// Attention on tensor cores. The file's name gets it Hopper's products where they exist.
#include "cuda/attention/passes.cuh"

namespace nerv::cuda::attention {
namespace {

template <int kPanels, bool kRelative>
__device__ __forceinline__ void attend(const Attention& kernel, const Plan& plan) {
    auto& room = own_room<Room<kPanels, kRelative, 1>>();
    const Slot slot(kernel.pairings, false, own_number(kernel));
    if (slot.rows.size() == 0) return;
    const Operands operands{kernel, plan, slot.pairing};
    const int first = slot.rows.first;
    fetch(room.kept[0], operands.q(), first, plan.has_units);
    const Mask<false> mask(slot.pairing, first);
    Tile sums[kPanels] = {};
    // Terms are relative to the row's largest score so far, in powers of two.
    float tops[2] = {std::numeric_limits<float>::lowest(), std::numeric_limits<float>::lowest()};
    float totals[2] = {};
    pass_keys<kRelative>(room, operands, slot.rows, [&](int turn, int key) {
        if (turn < 0) return;
        Tile weights;
        start_scores<kRelative>(weights, room, room.kept[0], room.passing[turn & 1][0], turn);
        weights.await();
        mask.apply(weights, key);
        float shrinks[2] = {kLowest<float>, kLowest<float>};
#pragma unroll
        for (int k = 0; k < kOwn; ++k) shrinks[side_of(k)] = fmaxf(shrinks[side_of(k)], weights.at[k]);
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            const float largest = across_row(shrinks[side], [](float a, float b) { return fmaxf(a, b); });
            const float top = fmaxf(tops[side], largest * plan.log2_scale);
            shrinks[side] = quick_exp2(tops[side] - top);
            tops[side] = top;
            totals[side] *= shrinks[side];
        }
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            weights.at[k] = quick_exp2(fmaf(weights.at[k], plan.log2_scale, -tops[side_of(k)]));
            totals[side_of(k)] += weights.at[k];
#pragma unroll
            for (Tile& tile : sums) pin(tile.at[k] *= shrinks[side_of(k)]);
        }
        start_all(sums, weights.rounded(), room.passing[turn & 1][1]);
        await_all(sums);
    });
    float shares[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const float total = row_sum(totals[side]);
        shares[side] = total == 0 ? 0 : __fdividef(1, total);
        if (own_lane() % 4 == 0 && first + own_row(side) < slot.pairing.queries) {
            *operands.number(kernel.log_sums, first + own_row(side)) =
                total == 0 ? 0 : (tops[side] + __log2f(total)) * std::numbers::ln2_v<float>;
        }
    }
    store(sums, shares, room.kept[0], operands.by_query(kernel.out, plan.value_width), first, plan.has_units);
}

template <int kPanels, bool kRelative>
__global__ void __launch_bounds__(kWarpgroup, blocks_each(kPanels, kRelative, 4))
    attention_forward(const __grid_constant__ Attention kernel, const __grid_constant__ Plan plan) {
    await_previous_kernel();
    if constexpr (kHasInstructions) attend<kPanels, kRelative>(kernel, plan);
}

template <int kPanels, bool kRelative>
bool try_passes(const Attention& kernel, const Plan& plan) {
    constexpr Index kBytes = sizeof(Room<kPanels, kRelative, 1>);
    const auto function = attention_forward<kPanels, kRelative>;
    if (!can_run(function, kBytes)) return false;
    start_slots(function, kernel, kernel.pairings.queries, kBytes, kernel, plan);
    return true;
}

}  // namespace

bool try_on_tensor_cores(const Attention& kernel) {
    return try_operands(kernel, {}, [&]<int kPanels, bool kRelative>(const Plan& plan) {
        return try_passes<kPanels, kRelative>(kernel, plan);
    });
}

}  // namespace nerv::cuda::attention
