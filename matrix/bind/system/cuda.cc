// nerv.cuda: devices and the memory pool.
#include <cmath>

#include "bind/collector.h"
#include "bind/registry.h"
#include "core/capture.h"
#include "core/gpu.h"

namespace nerv::bind {
namespace {

int available(Call& call) {
    const std::string problem = why_no_gpu();
    call.push(problem.empty());
    return problem.empty() ? 1 : 1 + call.push(problem);
}

int memory(Call& call) {
    const GpuMemory bytes = gpu().memory();
    lua_newtable(call.L);
    call.set_field("active", bytes.active);
    call.set_field("cached", bytes.cached);
    call.set_field("peak", bytes.peak);
    call.set_field("available", bytes.available);
    return 1;
}

int set_limit(Call& call) {
    const double bytes = call.number_or(1, "the limit", HUGE_VAL);
    if (!(bytes >= 0)) call.reject(1, "the limit", "a number of bytes, or nil for none");
    gpu().set_limit(convert<Index>(bytes));
    return 0;
}

int set_device(Call& call) {
    const Index number = call.integer(1, "the GPU's number");
    gpu().set_device(number);
    return 0;
}

int synchronize(Call& /*call*/) {
    gpu().synchronize();
    return 0;
}

int trim(Call& call) {
    Gpu& device = gpu();
    if (current_capture() == nullptr) drop_caches(call.L);
    device.trim();
    return 0;
}

const Bindings kRegistered([] {
    define("cuda", {{"available", available},
                    {"device_count",
                     [](Call& call) { return call.push(Index{why_no_gpu().empty() ? gpu().device_count() : 0}); }},
                    {"in_use", [](Call& call) { return call.push(gpu_in_use()); }},
                    {"set_device", set_device},
                    {"current_device", [](Call& call) { return call.push(Index{gpu().current_device().gpu}); }},
                    {"synchronize", synchronize},
                    {"memory", memory},
                    {"set_limit", set_limit},
                    {"trim", trim}});
});

}  // namespace
}  // namespace nerv::bind
