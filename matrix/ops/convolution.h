// Depthwise convolutions of packed utterances, and windows over bins. kernels/convolution.h has their formulas.
#pragma once

#include "ops/packed.h"

namespace nerv::ops {

/// Reversed, it is the transpose of the convolution with this window: the gradient at its input.
void depthwise(Packed out, Packed in, const Matrix& weights, const kernels::Window& window, bool is_reversed);
void depthwise_gradient(const Matrix& out, Packed errors, Packed in, const kernels::Window& window);

/// Whether `convolve_groups` takes groups of these widths on this device.
bool can_convolve_groups(Device device, Index takes, Index gives, const kernels::Window& window);
void convolve_groups(Packed out, Packed in, const Matrix& weights, const kernels::Window& window, Index groups);

void unfold_bins(const Matrix& patches, const Matrix& planes, Index bins, const kernels::Window& window);
void fold_bins(const Matrix& planes, const Matrix& patches, Index bins, const kernels::Window& window);

}  // namespace nerv::ops
