#include "speech/warp.h"

#include "core/kernel.h"
#include "kernels/warp.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/texture.h"

namespace nerv::speech {
namespace {

void require_on_axis(Index length, double from, double to) {
    const auto last = static_cast<double>(length - 1);
    if (from >= 0 && from <= last && to >= 0 && to <= last) return;
    fail("cannot move ", from, " to ", to, ": positions on this axis run from 0 to ", last);
}

}  // namespace

Matrix warp(const Matrix& spectrogram, Axis axis, double from, double to) {
    ops::require_floating(spectrogram);
    if (spectrogram.empty()) return spectrogram.like();
    require_on_axis(axis == Axis::time ? spectrogram.nrow() : spectrogram.ncol(), from, to);
    const Device device = spectrogram.device();
    if (!device.is_host()) {
        const auto texture = ops::make_texture({device, Type::Float, spectrogram.nrow(), spectrogram.ncol()});
        ops::copy(*texture, spectrogram);
        return ops::brought_to(warp(*texture, axis, from, to), device, spectrogram.type());
    }
    const Matrix in = ops::brought_to(spectrogram, kHost, Type::Float);
    const Matrix out = in.like();
    launch(kHost, kernels::Warp{out.view(), in.view(), nullptr, axis == Axis::time, from, to});
    return ops::brought_to(out, kHost, spectrogram.type());
}

Matrix warp(Texture& spectrogram, Axis axis, double from, double to) {
    const Texture::Layout& layout = spectrogram.layout();
    if (!is_floating(layout.type)) fail("needs a texture of Half or Float, not ", ops::describe(spectrogram));
    require_on_axis(axis == Axis::time ? layout.nrow : layout.ncol, from, to);
    Matrix out(layout.device, layout.type, layout.nrow, layout.ncol, Fill::none);
    launch(layout.device, kernels::Warp{out.view(), {}, &spectrogram, axis == Axis::time, from, to});
    return out;
}

}  // namespace nerv::speech
