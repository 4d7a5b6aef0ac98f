// As in features.cc, each SIMD lane takes a frame of its own.
#include "kernels/stft.h"

#include <memory>

#include "core/kernel.h"
#include "host/copy.h"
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

// Of each part of the result. A larger one would push the work areas out of the cache.
constexpr Index kLeastStreamedBytes = 4 * kMiB;

template <class T>
constexpr int kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// Every `step`th of some vectors, as a row each. Only the first `count` lanes are in use.
template <class T>
View in_lanes(T* vectors, Index length, Index count, Index step = 1) {
    return {vectors, length, count, step * kLanes<T>, type_of<T>()};
}

// `staged` has a row for each frame from t on, with room for its spectrum.
template <class T>
void store_frames(const kernels::FrameSpectra& kernel, Index t, T* spectra, const View& staged) {
    if (kernel.backwards) {
        transpose_block(staged, in_lanes(spectra, staged.ncol, staged.nrow));
        for (Index lane = 0; lane < staged.nrow; ++lane) store_results(kernel, t + lane, staged.row<T>(lane));
        return;
    }
    const View bins = view_of(staged.row<T>(0), staged.nrow, kernel.re.ncol);
    const auto write = kernel.re.size() * Index{sizeof(T)} >= kLeastStreamedBytes ? stream_block : copy_block;
    for (const View& out : {kernel.re, kernel.im}) {
        transpose_block(bins, in_lanes(spectra, bins.ncol, bins.nrow, kernel.spacing()));
        write(out.block(t, 0, bins.nrow, bins.ncol), bins);
        spectra += staged.ncol / 2 * kLanes<T>;
    }
}

template <class T>
void transform_frames(const kernels::FrameSpectra kernel, Index first, Index stop) {
    using V = hn::Vec<hn::ScalableTag<T>>;
    // Whichever area is free holds a row for each frame. An odd line keeps those on different sets of the cache.
    const Index size = round_up(kernel.work_size() + 16, 32) - 16;
    const auto both_areas = std::make_unique_for_overwrite<Complex<V>[]>(size);
    auto* area = reinterpret_cast<V*>(both_areas.get());
    auto* points = reinterpret_cast<T*>(area);
    const Index length = kernel.points();
    for (Index t = first; t < stop; t += kLanes<T>) {
        const Index count = std::min<Index>(kLanes<T>, stop - t);
        const View frames{area + size, count, length, size, type_of<T>()};
        if (count < kLanes<T>) std::fill_n(points, length * kLanes<T>, 0);
        for (Index lane = 0; lane < count; ++lane) load_points(kernel, t + lane, frames.row<T>(lane));
        transpose_block(in_lanes(points, length, count), frames);
        V* spectra = spectrum_of<T, V>(kernel, {area, area + size});
        const View staged{spectra == area ? area + size : area, count, length + 2, size, type_of<T>()};
        store_frames(kernel, t, reinterpret_cast<T*>(spectra), staged);
    }
    end_streaming();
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
