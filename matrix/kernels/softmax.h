#pragma once

#include "kernels/indices.h"

namespace nerv::kernels {

/// Softmax by rows, with all that training wants from the same pass. `out` either is `in` or does not overlap it.
/// A row that holds NaN or +inf, or only -inf, gives NaN throughout.
struct Softmax {
    enum Output : std::uint8_t {
        probabilities,
        log_probabilities,
        label_gradient,  ///< the probabilities, less 1 at the row's label
    };

    Output output;
    View out, in;
    View argmax;     ///< m x 1 of any type, if it has data
    Indices labels;  ///< for label_gradient
    View scores;     ///< for label_gradient, m x 2 of any type: the label's log-probability, and 1 if it is the argmax
};

}  // namespace nerv::kernels
