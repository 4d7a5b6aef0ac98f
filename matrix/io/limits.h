// What a file may ask of us. docs/files.md states each of these.
#pragma once

#include "core/units.h"

namespace nerv::io {

/// One matrix or text that comes from a pipe or is decompressed, so that no file's length vouches for it.
inline constexpr Index kMaxUnpackedBytes = 16 * kGiB;
inline constexpr Index kMaxLineBytes = 256 * kMiB;
inline constexpr Index kMaxKeyBytes = 4 * kKiB;
inline constexpr Index kMaxNpyHeaderBytes = kMiB;
inline constexpr Index kMaxSafetensorsHeaderBytes = 100 * kMiB;
inline constexpr Index kMaxDimensions = 64;
inline constexpr Index kMaxJsonDepth = 100;

/// Deflate can do no better, so a larger claim is false.
inline constexpr Index kMaxDeflateRatio = 1032;

}  // namespace nerv::io
