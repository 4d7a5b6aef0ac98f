#include "ops/linalg.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

int lu(Call& call) {
    const std::optional<Matrix> pivots = ops::lu(call.matrix(1, "a"));
    return pivots ? call.push(*pivots) : call.push(false);
}

int lu_solve(Call& call) {
    const Matrix& rows = call.matrix(3, "the rows");
    ops::lu_solve(call.matrix(1, "the factors"), call.matrix(2, "the pivots"), rows, call.flag(4, "transposed"));
    return call.push(rows);
}

int svd(Call& call) {
    const ops::Svd result = ops::svd(call.matrix(1, "a"));
    for (const Matrix& part : {result.left, result.values, result.right}) call.push(part);
    return 3;
}

int distances(Call& call) {
    return call.push(ops::distances(call.matrix(1, "a"), call.matrix(2, "b"), call.flag(3, "squared")));
}

const Bindings kRegistered([] {
    define("linalg", {{"lu", lu},
                      {"lu_solve", lu_solve},
                      {"cholesky", [](Call& call) { return call.push(ops::cholesky(call.matrix(1, "a"))); }},
                      {"qr", [](Call& call) { return call.push(ops::qr(call.matrix(1, "a"))); }},
                      {"eigh", [](Call& call) { return call.push(ops::eigh(call.matrix(1, "a"))); }},
                      {"svd", svd},
                      {"distances", distances}});
});

}  // namespace
}  // namespace nerv::bind
