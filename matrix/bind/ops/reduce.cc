#include "ops/reduce.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

using ops::Statistic;

// Classic scripts write m:rowsum(m) for a new matrix.
bool wants_new_result(const Call& call) {
    call.require_at_most(2);
    return call.count() == 1 || lua_rawequal(call.L, 1, 2) != 0;
}

int reduce_lines(const Call& call, Statistic statistic, Over over) {
    const Matrix& self = call.self();
    if (!wants_new_result(call)) {
        ops::reduce(statistic, over, self, call.matrix(2, "the operand"));
        return call.push_self();
    }
    Matrix result = ops::reduction_result(statistic, over, self);
    ops::reduce(statistic, over, result, self);
    return call.push(std::move(result));
}

const Matrix& whole(const Call& call) {
    const Matrix& self = call.self();
    if (!call.is_absent(2)) fail("takes no arguments; for each row or column, see rowsum, colsum and their like");
    return self;
}

void argmax(const Matrix& index, const Matrix& in) { ops::argmax(index, nullptr, in); }

template <void (*kFind)(const Matrix&, const Matrix&)>
int find_places(Call& call) {
    const Matrix& self = call.self();
    if (!wants_new_result(call)) {
        kFind(self, call.matrix(2, "the operand"));
        return call.push_self();
    }
    Matrix index(self.device(), Type::Int, self.nrow(), 1, Fill::none);
    kFind(index, self);
    return call.push(std::move(index));
}

int rowmax_idx(Call& call) {
    const Matrix& self = call.self();
    if (!wants_new_result(call)) fail("takes no arguments");
    const Matrix maxima = self.like(self.nrow(), 1);
    const Matrix index(self.device(), ops::classic_index_type(self), self.nrow(), 1, Fill::none);
    ops::argmax(index, &maxima, self);
    call.push(maxima);
    return 1 + call.push(index);
}

int colsame(Call& call) {
    const Matrix& self = call.self();
    return call.push(ops::colsame(self, call.matrix(2, "the operand")));
}

int accumulate_colsums(Call& call) {
    const Matrix& totals = call.self();
    ops::accumulate_colsums(totals, call.matrix(2, "the operand"));
    return call.push_self();
}

void define_statistic(const std::string& name, Statistic statistic) {
    define("matrix", {{"row" + name, [=](Call& call) { return reduce_lines(call, statistic, Over::rows); }},
                      {"col" + name, [=](Call& call) { return reduce_lines(call, statistic, Over::cols); }}});
    if (statistic == Statistic::logsumexp) return;
    define("matrix", {{name, [=](Call& call) { return call.push(ops::reduce(statistic, whole(call))); }}});
}

const Bindings kRegistered([] {
    define_statistic("sum", Statistic::sum);
    define_statistic("mean", Statistic::mean);
    define_statistic("min", Statistic::min);
    define_statistic("max", Statistic::max);
    define_statistic("logsumexp", Statistic::logsumexp);
    define_statistic("var", Statistic::variance);
    define_statistic("std", Statistic::deviation);
    define("matrix", {{"norm", [](Call& call) { return call.push(ops::norm(whole(call))); }},
                      {"argmax", find_places<argmax>},
                      {"argmin", find_places<ops::argmin>},
                      {"rowmax_idx", rowmax_idx},
                      {"colsame", colsame}});
    define("ops", {{"accumulate_colsums", accumulate_colsums}});
});

}  // namespace
}  // namespace nerv::bind
