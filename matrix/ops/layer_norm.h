#pragma once

#include "core/matrix.h"
#include "kernels/layer_norm.h"

namespace nerv::ops {

void layer_norm(kernels::LayerNorm::Output output, const Matrix& out, const Matrix& in, const Matrix& gain,
                const Matrix& other, double epsilon);

}  // namespace nerv::ops
