// Products and convolutions with weights that were packed beforehand. BLAS would pack them at every call, and needs a
// convolution's frames unfolded. Only the host has them.
#pragma once

#include "ops/packed.h"

namespace nerv::host {

inline constexpr Index kPanelWidth = 64;

/// How far both factors may be rounded. A processor without instructions for such products does not round.
enum class Rounding : std::uint8_t { none, bf16, int8 };

/// The columns of a Float matrix, or of its transpose, in blocks of `kPanelWidth`, one below the other. Zeros fill the
/// last block of each of its equal `groups` of columns. Unless it is rounded, the result is Char or Half if that
/// changes no element, and otherwise Float.
Matrix pack_panels(const Matrix& weights, bool transposed, Index groups, Rounding rounding);

/// out = x times the weights that `panels` was packed from.
void multiply_panels(const Matrix& out, const Matrix& x, const Matrix& panels);

/// The same for Float weights that are used only once, times `scale`. `out` is not empty.
void pack_and_multiply(const View& out, const View& x, const View& weights, bool transposed, float scale);

/// As `multiply_panels`, where a row of x is the frames that a window sees of one group of the columns of `in`, side by
/// side.
void convolve_panels(ops::Packed out, ops::Packed in, const Matrix& panels, const kernels::Window& window,
                     Index groups);

}  // namespace nerv::host
