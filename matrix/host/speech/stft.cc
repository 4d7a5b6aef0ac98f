// As in features.cc, each SIMD lane takes a frame of its own.
#include "kernels/stft.h"

#include <memory>

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"
#include "kernels/real.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/speech/stft.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

constexpr int team_size() { return 1; }
HWY_INLINE int teammate() { return 0; }
HWY_INLINE void wait_for_team() {}

#include "kernels/stft_formulas.h"

template <class T>
void transform_frames(const kernels::FrameSpectra kernel, Index first, Index stop) {
    using V = hn::Vec<hn::ScalableTag<T>>;
    constexpr int kLanes = hn::MaxLanes(hn::ScalableTag<T>());
    const auto both_areas = std::make_unique_for_overwrite<Complex<V>[]>(kernel.work_size());
    auto* area = reinterpret_cast<V*>(both_areas.get());
    auto* points = reinterpret_cast<T*>(area);
    for (Index t = first; t < stop; t += kLanes) {
        const Index count = std::min<Index>(kLanes, stop - t);
        if (count < kLanes) std::fill_n(points, kernel.points() * kLanes, 0);
        for (Index lane = 0; lane < count; ++lane) load_points<kLanes>(kernel, t + lane, points + lane);
        const auto* spectra = reinterpret_cast<const T*>(spectrum_of<T, V>(kernel, {area, area + kernel.work_size()}));
        for (Index lane = 0; lane < count; ++lane) store_results<kLanes>(kernel, t + lane, spectra + lane);
    }
}

void frame_spectra(const kernels::FrameSpectra& kernel) {
    const auto transform = kernel.frames.type == Type::Float ? transform_frames<float> : transform_frames<double>;
    parallel_for(kernel.frames.nrow, 4 * kernel.frames.size(),
                 [&](Index first, Index stop) { transform(kernel, first, stop); });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

void overlap_add(const kernels::OverlapAdd& kernel) {
    kernels::with_real(kernel.signal.type, [&]<class T>() {
        parallel_for(kernel.signal.nrow, 2 * kernel.frames.size(), [&](Index first, Index stop) {
            for (Index at = first; at < stop; ++at) kernel.add_up<T>(at);
        });
    });
}

const HostKernels kRegistered(NERV_DISPATCH(frame_spectra), overlap_add);

}  // namespace
}  // namespace nerv::host
#endif
