#pragma once

#include "speech/batch.h"

namespace nerv::speech {

/// As Kaldi's apply-cmvn has them.
struct CmvnOptions {
    bool norm_means = true;
    bool norm_vars = false;
    bool reverse = false;
    std::vector<Index> skip_dims;
    std::optional<Matrix> stats;  ///< if absent, each utterance's own
};

Matrices cmvn(const Matrices& features, const CmvnOptions& options);

/// Kaldi's statistics of all the utterances together, on their device. kernels/cmvn.h gives the layout.
Matrix cmvn_stats(const Matrices& features);

}  // namespace nerv::speech
