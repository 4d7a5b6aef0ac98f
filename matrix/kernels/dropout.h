#pragma once

#include "kernels/random.h"

namespace nerv::kernels {

/// Fills a floating matrix with 0 or `kept`. An element's fate follows from the draw and from its place in a larger
/// matrix that has `first_row` rows above this one, so the shares of a batch get the mask that the whole would.
struct DropoutMask {
    static constexpr int kPerDraw = 4;

    View out;
    Draw draw;
    Index first_row;
    std::uint32_t threshold;  ///< an element is dropped if its 32 random bits are below this
    double kept;

    /// Writes up to kPerDraw elements of row i, from column j, which is a multiple of that.
    template <class T>
    NERV_SHARED void fill(Index i, Index j, T kept_value) const {
        const Draw::Words words = draw.words((first_row + i) * ceil_div(out.ncol, kPerDraw) + j / kPerDraw);
        const std::uint64_t parts[kPerDraw] = {words.low, words.low >> 32, words.high, words.high >> 32};
        for (int k = 0; k < kPerDraw; ++k) {
            if (j + k < out.ncol)
                out.row<T>(i)[j + k] = static_cast<std::uint32_t>(parts[k]) < threshold ? T{} : kept_value;
        }
    }
};

}  // namespace nerv::kernels
