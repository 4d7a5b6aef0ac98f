#pragma once

#include "core/matrix.h"

namespace nerv::ops {

/// Fills `out` with 0 at the given rate, and else with 1 / (1 - rate). It takes one draw. See kernels::DropoutMask.
void dropout_mask(const Matrix& out, double rate, Index first_row);

}  // namespace nerv::ops
