#include "ops/recurrent.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

using ops::Recurrence;

std::shared_ptr<Recurrence> recurrence(const Call& call) {
    return call.object<Recurrence>(1, "the receiver", "a recurrence");
}

const Matrix* optional_matrix(const Call& call, int at, const char* name) {
    return call.is_absent(at) ? nullptr : &call.matrix(at, name);
}

// forward(recurrence, cell, y, x, weights [, lengths, state]). Without a recurrence, nothing is kept.
int forward(Call& call) {
    const auto keeper = call.is_absent(1) ? std::make_shared<Recurrence>() : recurrence(call);
    const std::string cell = call.string(2, "the cell");
    if (cell != "lstm" && cell != "gru") call.reject(2, "the cell", R"("lstm" or "gru")");
    const std::vector<Matrix> weights = call.matrices(5, "the weights");
    if (weights.size() != 4) call.reject(5, "the weights", "a list of four matrices");
    keeper->forward(cell == "lstm" ? kernels::Cell::lstm : kernels::Cell::gru, call.matrix(3, "the output"),
                    call.matrix(4, "the input"), {weights[0], weights[1], weights[2], weights[3]},
                    optional_matrix(call, 6, "the lengths"), optional_matrix(call, 7, "the state"));
    return 0;
}

// backward(recurrence, input_error or nil, output_error)
int backward(Call& call) {
    recurrence(call)->backward(optional_matrix(call, 2, "the input's gradient"),
                               call.matrix(3, "the output's gradient"));
    return 0;
}

// gradient(recurrence, out, the place among the weights)
int gradient(Call& call) {
    const Index place = call.integer(3, "the place");
    if (place < 1 || place > 4) call.reject(3, "the place", "1 to 4");
    recurrence(call)->gradient(call.matrix(2, "the gradient"), static_cast<Recurrence::Part>(place - 1));
    return 0;
}

int make(Call& call) { return call.push_object("recurrence", std::make_shared<Recurrence>()); }

const Bindings kRegistered([] {
    define("recurrence", {{"new", make}, {"forward", forward}, {"backward", backward}, {"gradient", gradient}});
});

}  // namespace
}  // namespace nerv::bind
