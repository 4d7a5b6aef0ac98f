#pragma once

#include "core/view.h"

namespace nerv {

/// How far the factors of a Float product may be rounded. The host never rounds them.
enum class Precision : std::uint8_t { fp32, tf32, bf16 };

namespace kernels {

/// c = alpha op(a) op(b) + beta c. No size is 0, c overlaps neither a nor b, and with beta 0 it is not read.
/// All three have one type, except that c may be Float for BFloat16 factors.
struct Product {
    View c, a, b;
    bool transpose_a, transpose_b;
    double alpha, beta;
    Precision precision = Precision::fp32;

    Index depth() const { return transpose_a ? a.nrow : a.ncol; }
};

}  // namespace kernels
}  // namespace nerv
