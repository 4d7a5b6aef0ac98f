#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// With z = (x - mean) / sqrt(variance + epsilon) along each row of `in`, one of three things. All the matrices are
/// Float, or all Double, and `out` overlaps no other.
struct LayerNorm {
    enum Output : std::uint8_t {
        values,          ///< z gain + shift, where `other` is the shift, a row
        input_gradient,  ///< the gradient at `in`, where `other` is that at the values
        gain_terms,      ///< z other, whose column sums are the gradient at the gain
    };

    Output output;
    View out, in, gain, other;
    double epsilon;
};

}  // namespace nerv::kernels
