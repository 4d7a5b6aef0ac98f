// An affine map of a few rows, with what a transformer's block does before and after it. Its time is that of a launch
// and of reading the weights, so it is worth its own kernel. Only the GPU has it; the host has host/panels.h.
#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// out = x weights' + bias. The weights are Float or BFloat16, and the sums are Float. The rows of x, the weights, the
/// gain and the shift are whole, aligned runs of `kRun` elements.
struct FewRowsAffine {
    static constexpr int kRun = 8;
    static constexpr int kMostNormalized = 1536;

    View out, x, weights;
    View bias;  ///< none, or a row of Float
    /// If given, x is Float and goes through layer normalization. Otherwise it has the type of the weights.
    View gain, shift;
    float epsilon = 0;
    bool applies_gelu = false, adds_to_out = false;
    /// If given, row `places[i]` of it also gets the last columns of row i of the result.
    View cache;
    const std::int32_t* places = nullptr;
};

}  // namespace nerv::kernels
