#include "speech/stft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/kernel.h"
#include "kernels/stft.h"
#include "ops/checks.h"
#include "ops/elementwise.h"
#include "ops/layout.h"

namespace nerv::speech {
namespace {

using Fft = kernels::RealFftOf<double>;

// That of a chirp's filter, for the longest frame that a script may ask for.
constexpr Index kLongestFrame = Index{1} << 21;

Index points_for(Index length) {
    if (length < 1 || length > kLongestFrame) fail("a frame must have 1 to ", kLongestFrame, " samples, not ", length);
    return length % 2 == 0 ? length : 2 * length;
}

// A pass of radix p costs in proportion to p, so beyond this it is quicker to convolve.
constexpr Index kLargestRadix = 61;

// 0 if the transform needs no chirp.
Index padded_points_for(Index points) {
    Index left = points / 2;
    for (Index radix = 2; radix <= kLargestRadix; ++radix) {
        while (left % radix == 0) left /= radix;
    }
    if (left == 1) return 0;
    const auto power = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(2 * points)));
    for (const Index eighths : {5, 6}) {
        if (power / 8 * eighths >= 2 * points) return power / 8 * eighths;
    }
    return power;
}

Index table_length_for(Index points) {
    return Fft::table_length(points) + kernels::ChirpOf<double>::table_length(points, padded_points_for(points));
}

void require_frames_fit(const Matrix& signal, const Matrix& row, Index count, Index hop) {
    if (signal.type() != Type::Float && signal.type() != Type::Double) fail("needs Float or Double, not ", signal);
    ops::require_alike(signal, row);
    const Index room = signal.nrow() - row.ncol();
    if (signal.ncol() != 1 || row.nrow() != 1 || hop < 1 || (count > 0 && (room < 0 || count - 1 > room / hop))) {
        fail(signal, " does not hold ", count, " frames like ", row, " at a hop of ", hop);
    }
}

void require_fit(const Matrix& signal, const Matrix& re, const Matrix& im, const Framing& framing) {
    require_frames_fit(signal, framing.window, re.nrow(), framing.hop);
    for (const Matrix* m : {&re, &im, &framing.roots}) ops::require_alike(signal, *m);
    for (const Matrix* part : {&re, &im})
        ops::require_result_shape(*part, re.nrow(), framing.window.ncol() / 2 + 1, signal);
    ops::require_result_shape(framing.roots, 1, 2 * table_length_for(points_for(framing.window.ncol())),
                              framing.window);
}

void transform(const View& frames, const Matrix& re, const Matrix& im, const Framing& framing, bool backwards) {
    const auto padded = static_cast<int>(padded_points_for(points_for(frames.ncol)));
    const kernels::FrameSpectra kernel{frames,    re.view(), im.view(), framing.window.view(), framing.roots.view(),
                                       backwards, padded};
    if (!re.empty()) launch(re.device(), kernel);
}

void overlap_add(const Matrix& signal, const View& frames, Index hop) {
    if (!signal.empty()) launch(signal.device(), kernels::OverlapAdd{signal.view(), frames, hop});
}

// Each of these returns the end of what it has written.
Fft::Root* write_roots(Fft::Root* roots, Index points) {
    for (Index k = 0; k < points; ++k) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(points);
        roots[k] = {std::cos(angle), std::sin(angle)};
    }
    for (Index done = 4; points % (8 * done) == 0; done *= 4) {
        Fft::Root* twiddles = roots + Fft::twiddles_at(points, done);
        for (Index k = 0; k < 3 * done; ++k) twiddles[k] = roots[(k / done + 1) * (k % done) * (points / (4 * done))];
    }
    return roots + Fft::table_length(points);
}

Fft::Root* write_chirp(Fft::Root* chirp, const Fft::Root* roots, Index points) {
    for (Index k = 0; k < points / 2; ++k) chirp[k] = roots[k * k % points];
    return chirp + points / 2;
}

// The real and the imaginary parts are each mirrored about 0, so each has a real spectrum that is mirrored too.
void write_filter(Fft::Root* filter, const Fft::Root* chirp, Index count, Index length) {
    const Matrix parts(kHost, Type::Double, 2 * length, 1);
    auto* values = parts.view().row<double>(0);
    for (Index k = 1 - count; k < count; ++k) {
        values[(k + length) % length] = chirp[std::abs(k)].re;
        values[length + (k + length) % length] = -chirp[std::abs(k)].im;
    }
    const Framing framing{parts.like(1, length), fourier_roots(length), length};
    ops::fill(framing.window, 1 / static_cast<double>(length));
    const Matrix spectra = parts.like(2, length / 2 + 1);
    analyze(spectra, spectra.like(), parts, framing);
    const View bins = spectra.view();
    for (Index k = 0; k < length; ++k) {
        const Index bin = std::min(k, length - k);
        filter[k] = {bins.row<double>(0)[bin], bins.row<double>(1)[bin]};
    }
}

}  // namespace

Matrix fourier_roots(Index length) {
    const Index points = points_for(length);
    Matrix table(kHost, Type::Double, 1, 2 * table_length_for(points), Fill::zeros);
    auto* roots = table.view().row<Fft::Root>(0);
    Fft::Root* rest = write_roots(roots, points);
    if (const Index padded = padded_points_for(points); padded > 0) {
        Fft::Root* chirp = write_roots(rest, padded);
        write_filter(write_chirp(chirp, roots, points), chirp, points / 2, padded / 2);
    }
    return table;
}

void analyze(const Matrix& re, const Matrix& im, const Matrix& signal, const Framing& framing) {
    require_fit(signal, re, im, framing);
    const Matrix samples = signal.contiguous() ? signal : ops::transposed(signal);
    transform({samples.view().data, re.nrow(), framing.window.ncol(), framing.hop, signal.type()}, re, im, framing,
              false);
}

void synthesize(const Matrix& signal, const Matrix& re, const Matrix& im, const Framing& framing) {
    require_fit(signal, re, im, framing);
    const Matrix frames = re.like(re.nrow(), framing.window.ncol());
    transform(frames.view(), re, im, framing, true);
    overlap_add(signal, frames.view(), framing.hop);
}

void overlap_copies(const Matrix& signal, const Matrix& row, Index count, Index hop) {
    require_frames_fit(signal, row, count, hop);
    overlap_add(signal, {row.view().data, count, row.ncol(), 0, row.type()}, hop);
}

}  // namespace nerv::speech
