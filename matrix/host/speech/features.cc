// Each SIMD lane takes a frame of its own, so the FFT needs no shuffles and every size runs at full width.
#include "kernels/features.h"

#include <memory>
#include <numbers>

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/speech/features.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Features;

using Tag = hn::ScalableTag<float>;
using Frames = hn::Vec<Tag>;
constexpr int kFramesAtOnce = hn::MaxLanes(Tag());

constexpr int team_size() { return 1; }
HWY_INLINE int teammate() { return 0; }
HWY_INLINE void wait_for_team() {}
HWY_INLINE Frames team_sum(Frames x) { return x; }

HWY_INLINE void direction(Frames turns, Frames& cos, Frames& sin) {
    const Frames angle = turns * constant<Frames>(2 * std::numbers::pi);
    cos = hn::Cos(Tag(), angle);
    sin = hn::Sin(Tag(), angle);
}

#include "kernels/features_formulas.h"

void compute_rows(const Features kernel, Index first, Index stop) {
    const Index area = kernel.work_size() * kFramesAtOnce;
    const auto both_areas = std::make_unique_for_overwrite<Complex<Frames>[]>(kernel.work_size());
    auto* samples = reinterpret_cast<float*>(both_areas.get());
    float* uniforms = samples + area;

    for (Index row = first; row < stop; row += kFramesAtOnce) {
        float* out[kFramesAtOnce];
        const Index count = std::min<Index>(kFramesAtOnce, stop - row);
        if (count < kFramesAtOnce) std::fill_n(samples, 2 * area, 0.0F);
        for (Index lane = 0; lane < count; ++lane) {
            const Index number = kernel.batch.owner_of(row + lane);
            const kernels::Utterance utterance = kernel.batch[number];
            const Index frame = row + lane - utterance.first_row;
            load_frame<kFramesAtOnce>(kernel, utterance.in, frame, samples + lane);
            if (kernel.dither != 0) load_uniforms<kFramesAtOnce>(kernel, number, frame, uniforms + lane);
            out[lane] = utterance.out.row<float>(frame);
        }
        const WorkAreas<Frames> work{reinterpret_cast<Frames*>(samples), reinterpret_cast<Frames*>(uniforms)};
        const auto* features = reinterpret_cast<const float*>(features_of_frame(kernel, work));
        for (Index lane = 0; lane < count; ++lane) {
            for (Index j = 0; j < kernel.width; ++j) out[lane][j] = features[j * kFramesAtOnce + lane];
        }
    }
}

void features(const Features& kernel) {
    const Index rows = kernel.batch.rows;
    parallel_for(ceil_div(rows, kFramesAtOnce), 4 * rows * kernel.fft.size, [&](Index first, Index stop) {
        compute_rows(kernel, first * kFramesAtOnce, std::min(rows, stop * kFramesAtOnce));
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(features));

}  // namespace
}  // namespace nerv::host
#endif
