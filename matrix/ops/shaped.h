#pragma once

#include "ops/checks.h"

namespace nerv::ops {

/// The view of an operand that must have this type and shape, and the device of `user`.
inline View shaped(const Matrix& m, const char* name, Type type, Index nrow, Index ncol, const Matrix& user) {
    require_same_device(user, m);
    if (m.type() != type || m.nrow() != nrow || m.ncol() != ncol) {
        fail("for ", user, ", ", name, " must be ", name_of(type), " ", nrow, "x", ncol, ", not ", m);
    }
    return m.view();
}

}  // namespace nerv::ops
