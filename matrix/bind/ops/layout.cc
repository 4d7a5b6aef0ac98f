#include "ops/layout.h"

#include "bind/registry.h"
#include "ops/checks.h"

namespace nerv::bind {
namespace {

int trans(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    // Classic scripts write m:trans(m) for a new matrix. A square one can be its own destination.
    if (call.count() == 1 || (lua_rawequal(call.L, 1, 2) != 0 && self.nrow() != self.ncol())) {
        return call.push(ops::transposed(self));
    }
    ops::transpose(self, call.matrix(2, "the operand"));
    return call.push_self();
}

int gather_rows(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(3);
    if (call.count() == 2) {
        const Matrix& index = call.matrix(2, "the index");
        const Matrix result = self.like(ops::count_indices(index), self.ncol());
        ops::gather_rows(result, self, index);
        return call.push(result);
    }
    const Matrix& src = call.matrix(2, "the source");
    ops::gather_rows(self, src, call.matrix(3, "the index"));
    return call.push_self();
}

int scatter_add_rows(Call& call) {
    const Matrix& self = call.self();
    const Matrix& src = call.matrix(2, "the source");
    ops::scatter_add_rows(self, src, call.matrix(3, "the index"));
    return call.push_self();
}

int decompress(Call& call) {
    const Matrix& self = call.self();
    return call.push(ops::one_hot(self, call.integer(2, "the number of classes")));
}

int expand_frm(Call& call) {
    const Matrix& self = call.self();
    const Matrix& in = call.matrix(2, "the operand");
    const Index context = call.integer(3, "the context");
    ops::splice(self, in, context, context);
    return call.push_self();
}

int rearrange_frm(Call& call) {
    const Matrix& self = call.self();
    const Matrix& in = call.matrix(2, "the operand");
    ops::interleave(self, in, call.integer(3, "the step"));
    return call.push_self();
}

int splice(Call& call) {
    const Matrix& in = call.matrix(1, "the features");
    const Index left = call.integer(2, "left");
    const Index right = call.integer(3, "right");
    const Matrix result = in.like(in.nrow(), ops::spliced_width(in, left, right));
    ops::splice(result, in, left, right);
    return call.push(result);
}

const Bindings kRegistered([] {
    define("matrix", {{"trans", trans},
                      {"gather_rows", gather_rows},
                      {"scatter_add_rows", scatter_add_rows},
                      {"decompress", decompress},
                      {"expand_frm", expand_frm},
                      {"rearrange_frm", rearrange_frm}});
    define("core", {{"vcat", [](Call& call) { return call.push(ops::stack_rows(call.matrices(1, "the argument"))); }},
                    {"hcat", [](Call& call) { return call.push(ops::stack_cols(call.matrices(1, "the argument"))); }}});
    define("speech", {{"splice", splice}});
});

}  // namespace
}  // namespace nerv::bind
