#pragma once

#include "core/matrix.h"

namespace nerv::ops {

/// dst = src, between any two devices and element types. Only a download into pageable memory, or into a wider type,
/// waits for the GPU.
void copy(const Matrix& dst, const Matrix& src);

/// A new matrix with the values of `src`.
Matrix copy_as(const Matrix& src, Device device, Type type);
Matrix clone(const Matrix& src);

/// `src` itself if it is on that device and of that type, else a copy that is.
Matrix brought_to(const Matrix& src, Device device, Type type);

/// `in`, or a copy of it if writing `out` would change it.
Matrix apart_from(const Matrix& in, const Matrix& out);

double get(const Matrix& m, Index i, Index j);
void set(const Matrix& m, Index i, Index j, double value);

}  // namespace nerv::ops
