#include "ops/attention.h"

#include "bind/fields.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

ops::AttendedRows rows_from(const Fields& given, Index key_rows) {
    return {given.optional_matrix("query_starts"), given.optional_matrix("key_starts"), key_rows, given.integer("lag")};
}

ops::AttentionOperands operands_from(const Fields& given) {
    return {.out = given.matrix("out"),
            .log_sums = given.matrix("log_sums"),
            .q = given.matrix("q"),
            .k = given.matrix("k"),
            .v = given.matrix("v"),
            .table = given.optional_matrix("table"),
            .biases = given.optional_matrix("biases"),
            .rows = rows_from(given, given.matrix("k").nrow()),
            .heads = given.integer("heads"),
            .before = given.integer("before"),
            .after = given.integer("after"),
            .chunk = given.integer("chunk"),
            .zero = given.integer("zero"),
            .scale = given.number("scale"),
            .may_split_keys = given.is_true("may_split_keys")};
}

int attention(Call& call) {
    ops::attend(operands_from(Fields(call, 1)));
    return 0;
}

// attention_grad(operands, gradients, is_rotary)
int attention_grad(Call& call) {
    const Fields at(call, 2);
    ops::attention_gradient({at.matrix("out"), at.matrix("deltas"), at.matrix("q"), at.matrix("k"), at.matrix("v"),
                             at.optional_matrix("table"), at.optional_matrix("biases")},
                            operands_from(Fields(call, 1)), call.flag(3, "is_rotary"));
    return 0;
}

int rotary(Call& call) {
    const Fields given(call, 1);
    const std::optional<Matrix> keys = given.optional_matrix("k");
    const Index key_rows = keys ? keys->nrow() : given.matrix("x").nrow();
    ops::rotate(given.matrix("out"), given.matrix("x"), given.optional_matrix("bias"), rows_from(given, key_rows),
                given.integer("width"), given.integer("turned"));
    return 0;
}

int sinusoids(Call& call) {
    ops::sinusoids(call.self(), call.integer(2, "the first distance"));
    return call.push_self();
}

const Bindings kRegistered([] {
    define(
        "attention",
        {{"attention", attention}, {"attention_grad", attention_grad}, {"rotary", rotary}, {"sinusoids", sinusoids}});
});

}  // namespace
}  // namespace nerv::bind
