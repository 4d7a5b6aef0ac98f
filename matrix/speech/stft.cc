#include "speech/stft.h"

#include <cmath>
#include <numbers>

#include "core/kernel.h"
#include "kernels/stft.h"
#include "ops/checks.h"
#include "ops/layout.h"

namespace nerv::speech {
namespace {

using Fft = kernels::RealFftOf<double>;

constexpr Index kLongestFrame = Index{1} << 20;

Index points_for(Index length) {
    if (length < 1 || length > kLongestFrame) fail("a frame must have 1 to ", kLongestFrame, " samples, not ", length);
    return length % 2 == 0 ? length : 2 * length;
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
    ops::require_result_shape(framing.roots, 1, 2 * Fft::table_length(points_for(framing.window.ncol())),
                              framing.window);
}

void transform(const View& frames, const Matrix& re, const Matrix& im, const Framing& framing, bool backwards) {
    const kernels::FrameSpectra kernel{frames,   re.view(), im.view(), framing.window.view(), framing.roots.view(),
                                       backwards};
    if (!re.empty()) launch(re.device(), kernel);
}

void overlap_add(const Matrix& signal, const View& frames, Index hop) {
    if (!signal.empty()) launch(signal.device(), kernels::OverlapAdd{signal.view(), frames, hop});
}

}  // namespace

Matrix fourier_roots(Index length) {
    const Index points = points_for(length);
    Matrix table(kHost, Type::Double, 1, 2 * Fft::table_length(points), Fill::zeros);
    auto* roots = table.view().row<Fft::Root>(0);
    for (Index k = 0; k < points; ++k) {
        const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(points);
        roots[k] = {std::cos(angle), std::sin(angle)};
    }
    for (Index done = 4; points % (8 * done) == 0; done *= 4) {
        Fft::Root* twiddles = roots + Fft::twiddles_at(points, done);
        for (Index k = 0; k < 3 * done; ++k) twiddles[k] = roots[(k / done + 1) * (k % done) * (points / (4 * done))];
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
