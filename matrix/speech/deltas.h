#pragma once

#include "speech/batch.h"

namespace nerv::speech {

/// As Kaldi's add-deltas has them.
struct DeltaOptions {
    Index order = 2;
    Index window = 2;
    Index truncate = 0;  ///< if not 0, only this many columns are used
};

/// The features, and beside them each order of their derivatives.
Matrices deltas(const Matrices& features, const DeltaOptions& options);

}  // namespace nerv::speech
