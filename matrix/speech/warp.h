// Warps of a spectrogram, whose rows are frames. One axis is stretched and squeezed, in two straight pieces, so that
// position `from` lands on `to` and both ends stay.
#pragma once

#include "core/gpu.h"
#include "core/matrix.h"

namespace nerv::speech {

enum class Axis : std::uint8_t { time, frequency };

/// A new matrix of the same class. On the GPU this makes a texture, and so waits.
Matrix warp(const Matrix& spectrogram, Axis axis, double from, double to);

/// A new GPU matrix of the texture's type.
Matrix warp(Texture& spectrogram, Axis axis, double from, double to);

}  // namespace nerv::speech
