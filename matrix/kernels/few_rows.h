// An affine map of a few rows, with what a transformer's block does before and after it. Its time is that of a launch
// and of reading the weights, so it is worth its own kernel. Only the GPU has it; the host has host/products/panels.h.
#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// out = x weights' + bias. The factors are both Float or both BFloat16, and the sums are Float. The rows of x and of
/// the weights are whole, aligned runs of `kRun` elements.
///
/// The weights are read while earlier kernels may still run, so the host must have waited for whatever wrote them.
struct FewRowsAffine {
    static constexpr int kRun = 8;

    View out, x, weights;
    View bias;  ///< none, or a row of Float
    /// Each row of the product is first divided by the deviation of x's row. That is layer normalization, once all its
    /// linear parts have been folded into the weights and the bias.
    bool normalizes = false;
    float epsilon = 0;
    bool applies_gelu = false, adds_to_out = false;  ///< only a Float result is added to
    View rounded;                                    ///< if given, it also gets the result, as BFloat16
    /// If given, row `places[i]` of it also gets the last columns of row i of the result.
    View cache;
    const std::int32_t* places = nullptr;
};

}  // namespace nerv::kernels
