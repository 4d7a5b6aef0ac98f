// Argument checks that the ops share. Each raises an error that names the matrices.
#pragma once

#include "core/matrix.h"
#include "kernels/indices.h"

namespace nerv::ops {

void require_floating(const Matrix& m);
void require_same_device(const Matrix& a, const Matrix& b);
/// The same device and element type.
void require_alike(const Matrix& a, const Matrix& b);
/// `out` is the nrow x ncol result of an op on `in`.
void require_result_shape(const Matrix& out, Index nrow, Index ncol, const Matrix& in);

/// The length of a row or a column of indices.
Index count_indices(const Matrix& index);

/// `index` as `count` indices in [0, limit), for the kernel of `op` on the device of `user`.
kernels::Indices as_indices(const Matrix& index, Index count, Index limit, const Matrix& user, const char* op);

}  // namespace nerv::ops
