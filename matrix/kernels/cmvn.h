// Mean and variance normalization. Features are Float or Double. Statistics are Kaldi's: two rows of Double, the first
// with each column's sum and then the number of frames, the second with each column's sum of squares and then 0.
#pragma once

#include <cmath>

#include "kernels/batch.h"

namespace nerv::kernels {

/// Each `out` = the statistics of its `in`.
struct Moments {
    Batch batch;
};

/// Each `out` = its `in`, normalized.
struct Normalize {
    /// What a column gets: (x - shift) * scale.
    struct Affine {
        double shift, scale;
    };

    Batch batch;
    View stats;  ///< two rows for all, or two for each utterance
    bool variances;
    bool reverse;

    NERV_SHARED Affine affine(Index utterance, Index column) const {
        constexpr double kLeastVariance = 1e-20;
        const double* sums = stats.row<double>(stats.nrow == 2 ? 0 : 2 * utterance);
        const double count = sums[stats.ncol - 1];
        const double mean = sums[column] / count;
        const double variance = variances ? sums[stats.stride + column] / count - mean * mean : 1;
        const double deviation = ::sqrt(variance < kLeastVariance ? kLeastVariance : variance);
        return reverse ? Affine{-mean / deviation, deviation} : Affine{mean, 1 / deviation};
    }
};

}  // namespace nerv::kernels
