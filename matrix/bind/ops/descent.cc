#include "ops/descent.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

ops::Trainable trainable(const Call& call, int at) {
    const std::vector<Matrix> parts = call.matrices(at, "a parameter");
    if (parts.size() < 2) call.reject(at, "a parameter", "a list of its value, velocity and perhaps a copy");
    return {parts[0], parts[1], parts.size() > 2 ? std::optional(parts[2]) : std::nullopt};
}

// descend(x, error, weights, bias, rate, scale, momentum, decay)
int descend(Call& call) {
    ops::descend(trainable(call, 3), trainable(call, 4), call.matrix(1, "the input"), call.matrix(2, "the error"),
                 {call.matrix(5, "the rate"), call.number(6, "the scale"), call.number(7, "the momentum"),
                  call.number(8, "the decay")});
    return 0;
}

const Bindings kRegistered([] { define("ops", {{"descend", descend}}); });

}  // namespace
}  // namespace nerv::bind
