#include "host/products/panels.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

host::Rounding rounding_at(const Call& call, int at) {
    const std::string_view name = call.is_absent(at) ? "fp32" : call.bytes(at, "the precision");
    if (name == "int8") return host::Rounding::int8;
    return name == "bf16" ? host::Rounding::bf16 : host::Rounding::none;
}

// (weights, transposed [, groups, precision])
int pack(Call& call) {
    const Index groups = call.is_absent(3) ? 1 : call.integer(3, "the groups");
    return call.push(host::pack_panels(call.self(), call.flag(2, "the transposition"), groups, rounding_at(call, 4)));
}

// (out, x, panels)
int multiply(Call& call) {
    host::multiply_panels(call.self(), call.matrix(2, "a factor"), call.matrix(3, "the panels"));
    return call.push_self();
}

const Bindings kRegistered([] { define("panels", {{"pack", pack}, {"multiply", multiply}}); });

}  // namespace
}  // namespace nerv::bind
