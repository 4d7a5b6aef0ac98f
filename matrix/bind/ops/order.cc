#include "ops/order.h"

#include "bind/options.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

int push_both(const Call& call, const ops::Sorted& sorted) {
    call.push(sorted.values);
    return 1 + call.push(sorted.places);
}

template <Over kOver>
int sort(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    return push_both(call, ops::sort(kOver, self, Options(call, 2, {"descending"}).flag("descending").value_or(false)));
}

template <Over kOver>
int topk(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    return push_both(call, ops::top(kOver, self, call.integer(2, "k")));
}

template <Over kOver>
int cumsum(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    if (call.count() > 1) {
        ops::cumulative_sum(kOver, self, call.matrix(2, "the operand"));
        return call.push_self();
    }
    const Type type = is_floating(self.type()) ? self.type() : Type::Long;
    const Matrix result(self.device(), type, self.nrow(), self.ncol(), Fill::none);
    ops::cumulative_sum(kOver, result, self);
    return call.push(result);
}

int quantile(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    return call.push(ops::quantile(self, call.number(2, "q")));
}

const Bindings kRegistered([] {
    define("matrix", {{"rowsort", sort<Over::rows>},
                      {"colsort", sort<Over::cols>},
                      {"rowtopk", topk<Over::rows>},
                      {"coltopk", topk<Over::cols>},
                      {"rowcumsum", cumsum<Over::rows>},
                      {"colcumsum", cumsum<Over::cols>},
                      {"quantile", quantile}});
});

}  // namespace
}  // namespace nerv::bind
