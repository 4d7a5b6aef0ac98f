#pragma once

#include "kernels/utterances.h"

namespace nerv::kernels {

/// Row b of `out` is the sums down the columns of utterance b; with `centres`, of the squares of their distances from
/// its row b. `in` is Float or BFloat16, and the others are Float. It suits utterances of very many frames.
struct SumUtterances {
    View out, in, centres;
    Lengths lengths;  ///< packed

    /// Share `k` of `count` equal shares of an utterance's rows.
    NERV_SHARED Index first_row(Index utterance, Index k, Index count) const {
        return lengths.start(utterance) + lengths[utterance] * k / count;
    }
};

}  // namespace nerv::kernels
