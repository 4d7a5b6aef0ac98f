#pragma once

#include "core/gpu.h"
#include "core/view.h"

namespace nerv::kernels {

/// Stretches one axis so that position `from` lands on `to` while both ends stay, with linear interpolation.
struct Warp {
    View out;
    View in;           ///< on the host; Float, as `out` is there
    Texture* texture;  ///< on the GPU
    bool moves_rows;
    double from, to;

    /// Where in the input a row or column of the output comes from.
    NERV_SHARED double source_of(Index place) const {
        const auto last = static_cast<double>((moves_rows ? out.nrow : out.ncol) - 1);
        const auto x = static_cast<double>(place);
        if (x == to) return from;
        return x < to ? x * from / to : last - (last - x) * (last - from) / (last - to);
    }
};

}  // namespace nerv::kernels
