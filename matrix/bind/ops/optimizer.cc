#include "ops/optimizer.h"

#include <utility>

#include "bind/options.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

using kernels::UpdateRule;

Matrix needed(const Options& fields, const char* key) {
    const std::optional<Matrix> found = fields.matrix(key);
    if (!found) fail("the matrix ", key, " is missing");
    return *found;
}

ops::Updatable updatable_on_top(lua_State* state) {
    const Call stack(state);
    const Options fields(stack, stack.count(), {"value", "gradient", "mean", "square", "clock", "product_copy"});
    return {needed(fields, "value"), needed(fields, "gradient"), needed(fields, "mean"),
            fields.matrix("square"), fields.matrix("clock"),     fields.matrix("product_copy")};
}

// NAME(parameters, settings): a list of tables, and a table, with the fields of the op's structs.
template <UpdateRule::Kind kKind>
int update(Call& call) {
    if (!call.is(1, LUA_TTABLE)) call.reject(1, "the parameters", "a list");
    std::vector<ops::Updatable> parameters;
    for (int k = 1; std::cmp_less_equal(k, lua_objlen(call.L, 1)); ++k) {
        lua_rawgeti(call.L, 1, k);
        parameters.push_back(updatable_on_top(call.L));
        lua_pop(call.L, 1);
    }
    const Options fields(
        call, 2,
        {"rate", "scale", "sum_of_squares", "max_norm", "weight_decay", "epsilon", "momentum", "beta1", "beta2"});
    const auto number = [&](const char* key) { return fields.number(key).value_or(0); };
    ops::update(parameters, {kKind, needed(fields, "rate"), needed(fields, "scale"), fields.matrix("sum_of_squares"),
                             number("max_norm"), number("weight_decay"), number("epsilon"),
                             number(kKind == UpdateRule::sgd ? "momentum" : "beta1"), number("beta2")});
    return 0;
}

int sum_of_squares(Call& call) {
    ops::sum_of_squares(call.matrix(1, "the sum"), call.matrix(2, "the terms"));
    return 0;
}

int count_finite(Call& call) {
    ops::count_finite(call.matrix(1, "the count"), call.matrix(2, "the value"));
    return 0;
}

const Bindings kRegistered([] {
    define("optim", {{"sgd", update<UpdateRule::sgd>},
                     {"adam", update<UpdateRule::adam>},
                     {"adamw", update<UpdateRule::adamw>},
                     {"sum_of_squares", sum_of_squares},
                     {"count_finite", count_finite}});
});

}  // namespace
}  // namespace nerv::bind
