#include "ops/elementwise.h"

#include <array>

#include "bind/registry.h"
#include "ops/checks.h"
#include "ops/product.h"

namespace nerv::bind {
namespace {

using kernels::Elementwise;
using ops::Operand;

Operand operand(const Call& call, int at) {
    if (call.is(at, LUA_TNUMBER)) return lua_tonumber(call.L, at);
    if (call.find_matrix(at) == nullptr) call.reject(at, "an operand", "a matrix or a number");
    return call.matrix(at, "an operand");
}

[[noreturn]] void fail_usage(const ElementwiseInfo& info) {
    constexpr std::string_view kNames = "a, b, c, d";
    const std::string_view all = kNames.substr(0, 3 * info.operands - 2);
    fail("write out:", info.name, "(", all, "), or a:", info.name, "(",
         all.substr(std::min<std::size_t>(3, all.size())), ") for a new matrix; it gives ", info.help);
}

// The advice is then to convert the mask, and not the values to its type.
void require_mask_like_values(std::span<const Operand> operands) {
    const Matrix* values = operands[1].matrix != nullptr ? operands[1].matrix : operands[2].matrix;
    if (values == nullptr) return;
    for (const Matrix* other : {operands[2].matrix, operands[0].matrix}) {
        if (other != nullptr) ops::require_alike(*values, *other);
    }
}

// Given all its operands an op writes into its receiver. Given one fewer, the receiver is the first operand, and the
// result is new, unless the op is an update.
int apply(const ElementwiseInfo& info, const Call& call) {
    const Matrix& self = call.self();
    const int first = call.count() - info.parameters - info.operands + 1;
    const bool is_update = info.role == ElementwiseInfo::update;
    if (first != 1 && (first != 2 || is_update)) fail_usage(info);

    std::array<Operand, Elementwise::kMaxOperands> storage;
    std::array<double, Elementwise::kMaxParameters> parameters{};
    const std::span operands(storage.data(), info.operands);
    for (int k = 0; k < info.operands; ++k) operands[k] = operand(call, first + k);
    for (int k = 0; k < info.parameters; ++k) parameters[k] = call.number(first + info.operands + k, "a parameter");

    if (first == 2 || is_update) {
        ops::elementwise(info.op, self, operands, parameters);
        return call.push_self();
    }
    if (info.op == ElementwiseOp::where) require_mask_like_values(operands);
    Matrix result = ops::broadcast_result(operands);
    ops::elementwise(info.op, result, operands, parameters);
    return call.push(std::move(result));
}

int push_sum(const Call& call, double beta) {
    const Operand operands[] = {operand(call, 1), operand(call, 2)};
    Matrix result = ops::broadcast_result(operands);
    ops::add(result, operands[0], operands[1], 1, beta);
    return call.push(std::move(result));
}

int add(Call& call) {
    const Matrix& self = call.self();
    if (call.count() <= 2) return push_sum(call, 1);
    call.require_at_most(5);
    ops::add(self, operand(call, 2), operand(call, 3), call.number_or(4, "alpha", 1), call.number_or(5, "beta", 1));
    return call.push_self();
}

int push_result(const Call& call, ElementwiseOp op, Operand a, Operand b) {
    const Operand operands[] = {a, b};
    Matrix result = ops::broadcast_result(operands);
    ops::elementwise(op, result, operands, {});
    return call.push(std::move(result));
}

template <ElementwiseOp kOp>
int by_element(Call& call) {
    return push_result(call, kOp, operand(call, 1), operand(call, 2));
}

int times(Call& call) {
    const Operand a = operand(call, 1);
    const Operand b = operand(call, 2);
    if (a.matrix != nullptr && b.matrix != nullptr) return call.push(ops::product(*a.matrix, *b.matrix));
    return push_result(call, ElementwiseOp::mul_elem, a, b);
}

int fill(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    ops::fill(self, call.number(2, "the value"));
    return call.push_self();
}

int clip(Call& call) {
    const Matrix& self = call.self();
    const double low = call.number(2, "the lower bound");
    const double high = call.number(3, "the upper bound");
    ops::elementwise(ElementwiseOp::clamp, self, {self, low, high});
    return call.push_self();
}

const Matrix& vector_for(const Call& call, bool is_row) {
    const Matrix& self = call.self();
    const Matrix& vector = call.matrix(2, is_row ? "the row" : "the column");
    const Index nrow = is_row ? 1 : self.nrow();
    const Index ncol = is_row ? self.ncol() : 1;
    if (vector.nrow() != nrow || vector.ncol() != ncol) fail(self, " needs ", nrow, "x", ncol, ", not ", vector);
    return vector;
}

int add_row(Call& call) {
    const Matrix& row = vector_for(call, true);
    ops::add(call.self(), call.self(), row, 1, call.number_or(3, "beta", 1));
    return call.push_self();
}

template <bool kByRow>
int scale_rows(Call& call) {
    const Matrix& factors = vector_for(call, kByRow);
    ops::elementwise(ElementwiseOp::mul_elem, call.self(), {call.self(), factors});
    return call.push_self();
}

const Bindings kRegistered([] {
    for (const ElementwiseInfo& info : kElementwiseOps) {
        define(info.role == ElementwiseInfo::method ? "matrix" : "ops",
               {{info.name, [&info](Call& call) { return apply(info, call); }}});
    }
    define("matrix", {{"add", add},
                      {"fill", fill},
                      {"clip", clip},
                      {"add_row", add_row},
                      {"scale_rows_by_row", scale_rows<true>},
                      {"scale_rows_by_col", scale_rows<false>},
                      {"__add", [](Call& call) { return push_sum(call, 1); }},
                      {"__sub", [](Call& call) { return push_sum(call, -1); }},
                      {"__unm", [](Call& call) { return push_result(call, ElementwiseOp::mul_elem, call.self(), -1); }},
                      {"__mul", times},
                      {"__div", by_element<ElementwiseOp::div_elem>},
                      {"__pow", by_element<ElementwiseOp::pow>}});
});

}  // namespace
}  // namespace nerv::bind
