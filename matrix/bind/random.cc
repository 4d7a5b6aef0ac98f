#include "ops/random.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

int uniform(Call& call) {
    const Matrix& self = call.self();
    if (call.count() == 2) fail("give both ends of the range, or neither for [0, 1)");
    ops::uniform(self, call.number_or(2, "the lower end", 0), call.number_or(3, "the upper end", 1));
    return call.push_self();
}

int normal(Call& call) {
    const Matrix& self = call.self();
    ops::normal(self, call.number_or(2, "the mean", 0), call.number_or(3, "the deviation", 1));
    return call.push_self();
}

int seed(Call& call) {
    ops::seed(call.integer(1, "the seed"));
    return 0;
}

const Bindings kRegistered([] {
    define("matrix", {{"uniform", uniform}, {"normal", normal}});
    define("core", {{"seed", seed}, {"perm_gen", [](Call& call) {
                                         return call.push(ops::permutation(call.integer(1, "the length")));
                                     }}});
});

}  // namespace
}  // namespace nerv::bind
