#include "ops/product.h"

#include <algorithm>
#include <utility>

#include "bind/registry.h"

namespace nerv::bind {
namespace {

const Matrix& factor(const Call& call, int at) {
    if (call.is(at, LUA_TNUMBER)) fail("multiplies two matrices; to scale one, write m * x or c:mul_elem(m, x)");
    return call.matrix(at, "a factor");
}

bool is_transposed(const Call& call, int at) {
    if (call.is_absent(at)) return false;
    const std::string_view flag = call.is(at, LUA_TSTRING) ? call.bytes(at, "") : "";
    if (flag != "N" && flag != "T" && flag != "n" && flag != "t") call.reject(at, "a transposition", R"("N" or "T")");
    return flag == "T" || flag == "t";
}

// a:mul(b [, ta, tb]), or c:mul(a, b [, alpha, beta] [, ta, tb]).
int mul(Call& call) {
    const Matrix& self = call.self();
    const Matrix& a = factor(call, 2);
    if (call.count() == 2 || call.is(3, LUA_TSTRING)) {
        call.require_at_most(4);
        return call.push(ops::product({self, is_transposed(call, 3)}, {a, is_transposed(call, 4)}));
    }
    const Matrix& b = factor(call, 3);
    const bool has_factors = !call.is(4, LUA_TSTRING);
    const double alpha = has_factors ? call.number_or(4, "alpha", 1) : 1;
    const double beta = has_factors ? call.number_or(5, "beta", 0) : 0;
    const int flags = has_factors ? 6 : 4;
    call.require_at_most(flags + 1);
    ops::multiply(self, {a, is_transposed(call, flags)}, {b, is_transposed(call, flags + 1)}, alpha, beta);
    return call.push_self();
}

// Sets the precision by name, and returns the name of the one before.
int exchange_precision(Call& call) {
    static constexpr std::string_view kNames[] = {"fp32", "tf32", "bf16"};
    const auto* found = std::ranges::find(kNames, call.bytes(1, "the precision"));
    if (found == std::end(kNames)) call.reject(1, "the precision", R"("fp32", "tf32" or "bf16")");
    const Precision before = std::exchange(ops::product_precision(), static_cast<Precision>(found - kNames));
    return call.push(kNames[static_cast<int>(before)]);
}

const Bindings kRegistered([] {
    define("matrix", {{"mul", mul}});
    define("ops", {{"with_precision", exchange_precision}});
});

}  // namespace
}  // namespace nerv::bind
