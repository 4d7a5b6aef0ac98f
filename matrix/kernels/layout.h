// Kernels that move elements. In each, `out` does not overlap an input.
#pragma once

#include "kernels/indices.h"

namespace nerv::kernels {

/// out = in, between any two types.
struct Copy {
    View out, in;
};

/// out[j][i] = in[i][j]
struct Transpose {
    View out, in;
};

/// out[i] = in[rows[i]]
struct GatherRows {
    View out, in;
    Indices rows;
};

/// out[rows[i]] += in[i], with the rows of one destination summed in their order.
struct ScatterAddRows {
    View out, in;
    Indices rows;
};

/// out[i][labels[i]] = 1
struct OneHot {
    View out;
    Indices labels;
};

/// out[i] = in[i - left], in[i - left + 1] and so on, side by side, with the end rows repeated.
struct Splice {
    View out, in;
    Index left;
};

/// out[i][j] = in[i][j / step + (j % step) * (ncol / step)]
struct Interleave {
    View out, in;
    Index step;
};

}  // namespace nerv::kernels
