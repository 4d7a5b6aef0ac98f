#pragma once

#include <initializer_list>
#include <span>

#include "core/matrix.h"
#include "kernels/elementwise.h"

namespace nerv::ops {

/// A matrix, which must outlive the operand, or a number.
struct Operand {
    Operand() = default;
    Operand(const Matrix& m) : matrix(&m) {}
    Operand(double x) : number(x) {}

    const Matrix* matrix = nullptr;
    double number = 0;
};

/// A new matrix, with elements that are not set, of the shape that the operands broadcast to.
Matrix broadcast_result(std::span<const Operand> operands);

/// out = op(operands, parameters). For an update, `out` is the first operand.
void elementwise(ElementwiseOp op, const Matrix& out, std::span<const Operand> operands,
                 std::span<const double> parameters);

inline void elementwise(ElementwiseOp op, const Matrix& out, std::initializer_list<Operand> operands,
                        std::initializer_list<double> parameters = {}) {
    elementwise(op, out, std::span(operands), std::span(parameters));
}

/// Rounds `value` as a copy would.
void fill(const Matrix& out, double value);

/// out = alpha a + beta b. An operand whose factor is 0 is not read.
void add(const Matrix& out, Operand a, Operand b, double alpha = 1, double beta = 1);

}  // namespace nerv::ops
