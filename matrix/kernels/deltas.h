#pragma once

#include "kernels/batch.h"

namespace nerv::kernels {

/// Each `out` = its `in` under each filter in turn, side by side, with the end rows repeated. Both are Float or Double.
struct Deltas {
    Batch batch;
    View filters;  ///< of the same type: one in each row, centred. A weight of 0 reads nothing.

    NERV_SHARED Index reach() const { return filters.ncol / 2; }

    /// The row of `in` that a filter's weight `tap` meets, when the filter is centred on `frame`.
    NERV_SHARED Index row_at(const View& in, Index frame, Index tap) const {
        const Index row = frame + tap - reach();
        if (row < 0) return 0;
        return row < in.nrow ? row : in.nrow - 1;
    }
};

}  // namespace nerv::kernels
