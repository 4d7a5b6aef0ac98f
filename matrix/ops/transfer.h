// Copies between the host and a GPU, of matrices that have one shape and are not empty. Use ops::copy.
#pragma once

#include "core/matrix.h"

namespace nerv::ops {

void upload(const Matrix& dst, const Matrix& src);
void download(const Matrix& dst, const Matrix& src);

}  // namespace nerv::ops
