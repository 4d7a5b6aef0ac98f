#include "ops/ctc.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

ops::CtcOperands operands_from(const Call& call, int first) {
    return {call.matrix(first, "the results"),
            call.matrix(first + 1, "the lattices"),
            call.matrix(first + 2, "the log-probabilities"),
            call.matrix(first + 3, "the labels"),
            call.is_absent(first + 4) ? nullptr : &call.matrix(first + 4, "the lengths"),
            call.integer(first + 5, "the blank"),
            call.is_absent(first + 6) ? nullptr : &call.matrix(first + 6, "the starts")};
}

int ctc(Call& call) {
    ops::ctc(operands_from(call, 1));
    return call.push_self();
}

int ctc_grad(Call& call) {
    ops::ctc_gradient(call.self(), call.is_absent(2) ? nullptr : &call.matrix(2, "the weights"),
                      operands_from(call, 3));
    return call.push_self();
}

const Bindings kRegistered([] { define("ops", {{"ctc", ctc}, {"ctc_grad", ctc_grad}}); });

}  // namespace
}  // namespace nerv::bind
