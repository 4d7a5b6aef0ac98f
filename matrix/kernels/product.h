#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// c = alpha op(a) op(b) + beta c. No size is 0, c overlaps neither a nor b, and with beta 0 it is not read.
struct Product {
    View c, a, b;
    bool transpose_a, transpose_b;
    double alpha, beta;

    Index depth() const { return transpose_a ? a.nrow : a.ncol; }
};

}  // namespace nerv::kernels
