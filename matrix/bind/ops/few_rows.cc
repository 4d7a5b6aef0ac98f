#include "ops/few_rows.h"

#include "bind/options.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

// (weights, nrow)
int suits(Call& call) { return call.push(ops::suits_few_rows(call.self(), call.integer(2, "the height"))); }

// (out, x, weights, options)
int affine(Call& call) {
    const Options given(call, 4, {"bias", "normalizes", "epsilon", "gelu", "adds", "rounded", "cache", "places"});
    ops::few_rows_affine({.out = call.self(),
                          .x = call.matrix(2, "a factor"),
                          .weights = call.matrix(3, "the weights"),
                          .bias = given.matrix("bias"),
                          .rounded = given.matrix("rounded"),
                          .cache = given.matrix("cache"),
                          .places = given.matrix("places"),
                          .epsilon = given.number("epsilon").value_or(0),
                          .normalizes = given.flag("normalizes").value_or(false),
                          .applies_gelu = given.flag("gelu").value_or(false),
                          .adds_to_out = given.flag("adds").value_or(false)});
    return call.push_self();
}

const Bindings kRegistered([] { define("few_rows", {{"suits", suits}, {"affine", affine}}); });

}  // namespace
}  // namespace nerv::bind
