#include "ops/layer_norm.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

using kernels::LayerNorm;

template <LayerNorm::Output kOutput>
int layer_norm(Call& call) {
    ops::layer_norm(kOutput, call.self(), call.matrix(2, "the input"), call.matrix(3, "the gain"),
                    call.matrix(4, "the last operand"), call.number(5, "epsilon"));
    return call.push_self();
}

const Bindings kRegistered([] {
    define("ops", {{"layer_norm", layer_norm<LayerNorm::values>},
                   {"layer_norm_grad", layer_norm<LayerNorm::input_gradient>},
                   {"layer_norm_gain_terms", layer_norm<LayerNorm::gain_terms>}});
});

}  // namespace
}  // namespace nerv::bind
