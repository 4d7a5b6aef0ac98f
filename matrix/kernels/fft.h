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

/// Bluestein's way to a transform of n complex points, for an n with a large prime factor: a convolution with a chirp,
/// by transforms of `padded.size / 2` complex points.
template <class Real>
struct ChirpOf {
    using Fft = RealFftOf<Real>;
    using Root = Fft::Root;

    Fft padded;
    const Root* chirp;   ///< exp(-pi i k k / n), for each k below n
    const Root* filter;  ///< the transform of its conjugate, mirrored about 0, over the number of points

    /// They lie in that order after the table of the real transform of 2 n points.
    static constexpr ChirpOf after(Fft fft, int padded_size) {
        const auto* roots = fft.roots + Fft::table_length(fft.size);
        const auto* chirp = roots + Fft::table_length(padded_size);
        return {{padded_size, roots}, chirp, chirp + fft.size / 2};
    }

    static constexpr Index table_length(Index size, Index padded_size) {
        return padded_size == 0 ? 0 : Fft::table_length(padded_size) + size / 2 + padded_size / 2;
    }
};

using RealFft = RealFftOf<float>;

}  // namespace nerv::kernels
