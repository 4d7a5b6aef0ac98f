#include "ops/softmax.h"

#include "bind/registry.h"
#include "ops/reduce.h"

namespace nerv::bind {
namespace {

// As in classic NERV, the form that writes into its receiver returns each row's argmax.
int softmax(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    if (call.count() == 1) {
        const Matrix result = self.like();
        ops::softmax(result, self);
        return call.push(result);
    }
    const Matrix& in = call.matrix(2, "the operand");
    const Matrix argmax(self.device(), ops::classic_index_type(self), self.nrow(), 1,
                        self.empty() ? Fill::zeros : Fill::none);
    ops::softmax(self, in, &argmax);
    return call.push(argmax);
}

int log_softmax(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(2);
    if (call.count() == 1) {
        const Matrix result = self.like();
        ops::log_softmax(result, self);
        return call.push(result);
    }
    ops::log_softmax(self, call.matrix(2, "the operand"));
    return call.push_self();
}

int softmax_ce(Call& call) {
    ops::cross_entropy(call.self(), call.matrix(2, "the scores"), call.matrix(3, "the prediction"),
                       call.matrix(4, "the labels"));
    return call.push_self();
}

const Bindings kRegistered([] {
    define("matrix", {{"softmax", softmax}, {"log_softmax", log_softmax}});
    define("ops", {{"softmax_ce", softmax_ce}});
});

}  // namespace
}  // namespace nerv::bind
