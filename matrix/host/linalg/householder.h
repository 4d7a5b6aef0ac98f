// Householder's reductions to two or three diagonals, with the results of LAPACK's sytrd and gebrd. Half of the work of
// those is in products of a matrix and a vector. These go over the matrix once for each reflection, updating a few rows
// and multiplying by them in one loop, which is quicker while the matrix stays in the caches.
#pragma once

#include "core/view.h"

namespace nerv::host {

/// As to LAPACK, each row of `a` is a column. It has no more rows than columns, and becomes the reflections.
struct DiagonalForm {
    View a;
    /// Each has an element of its type for each row of `a`. Only a bidiagonal has `right_scales`.
    void *diagonal, *beside, *scales, *right_scales;
    /// The greatest magnitude in `a`, far from both ends of its type's range.
    double largest;
};

/// sytrd, which reads the upper triangle here.
void tridiagonalize(const DiagonalForm& form);

/// gebrd.
void bidiagonalize(const DiagonalForm& form);

}  // namespace nerv::host
