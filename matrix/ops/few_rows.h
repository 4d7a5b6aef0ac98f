// kernels/few_rows.h describes the matrices.
#pragma once

#include <optional>

#include "core/matrix.h"

namespace nerv::ops {

struct FewRowsOperands {
    Matrix out, x, weights;
    std::optional<Matrix> bias, rounded, cache, places;
    double epsilon;
    bool normalizes, applies_gelu, adds_to_out;
};

/// Whether `few_rows_affine` takes so many rows with these weights, and is quicker than a plain product.
bool suits_few_rows(const Matrix& weights, Index nrow);

void few_rows_affine(const FewRowsOperands& operands);

}  // namespace nerv::ops
