#include "ops/dropout.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

int dropout_mask(Call& call) {
    ops::dropout_mask(call.self(), call.number(2, "the rate"), call.integer(3, "the first row"));
    return call.push_self();
}

const Bindings kRegistered([] { define("ops", {{"dropout_mask", dropout_mask}}); });

}  // namespace
}  // namespace nerv::bind
