#pragma once

#include "core/matrix.h"

namespace nerv::ops {

/// By rows. If `argmax` (m x 1) is given, it receives where each row's maximum lies.
void softmax(const Matrix& out, const Matrix& in, const Matrix* argmax = nullptr);
void log_softmax(const Matrix& out, const Matrix& in);

/// In one pass: `gradient` = softmax(in) less 1 at each row's label, and `scores` (m x 2) = the label's
/// log-probability, and 1 if the label is the row's argmax.
void cross_entropy(const Matrix& gradient, const Matrix& scores, const Matrix& in, const Matrix& labels);

}  // namespace nerv::ops
