#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// The Fourier transform of an even number of real points.
template <class Real>
struct RealFftOf {
    struct Root {
        alignas(2 * sizeof(Real)) Real re;
        Real im;
    };

    int size;
    const Root* roots;  ///< exp(-2 pi i k / size), for each k below `size`; then the twiddles of each pass of radix 4

    static constexpr Index table_length(Index size) { return size + size / 2; }

    /// Where the twiddles begin for the pass that joins transforms of `done` points, from 4 on. They are three runs of
    /// `done` roots, so that neighbouring threads read neighbours.
    static constexpr Index twiddles_at(Index size, Index done) { return size + done - 4; }
};

using RealFft = RealFftOf<float>;

}  // namespace nerv::kernels
