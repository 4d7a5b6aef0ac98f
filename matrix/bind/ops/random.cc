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

std::uint64_t word(const Call& call, int at, const char* name) {
    return static_cast<std::uint64_t>(call.integer(at, name));
}

// The seed, and how many draws have been taken.
int random_state(Call& call) {
    const kernels::Draw next = ops::random_state();
    call.push(static_cast<Index>(next.seed));
    call.push(static_cast<Index>(next.number));
    return 2;
}

int set_random_state(Call& call) {
    ops::set_random_state({word(call, 1, "the seed"), word(call, 2, "the number of draws")});
    return 0;
}

// keyed_permutation(length, seed, epoch, part)
int keyed_permutation(Call& call) {
    const kernels::Draw draw{word(call, 2, "the seed"), (word(call, 3, "the epoch") << 32) + word(call, 4, "the part")};
    return call.push(ops::permutation(call.integer(1, "the length"), draw));
}

const Bindings kRegistered([] {
    define("matrix", {{"uniform", uniform}, {"normal", normal}});
    define("core",
           {{"seed", seed},
            {"random_state", random_state},
            {"set_random_state", set_random_state},
            {"keyed_permutation", keyed_permutation},
            {"perm_gen", [](Call& call) { return call.push(ops::permutation(call.integer(1, "the length"))); }}});
});

}  // namespace
}  // namespace nerv::bind
