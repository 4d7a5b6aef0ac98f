#include "kernels/workspace.h"

#include "bind/registry.h"
#include "core/kernel.h"

namespace nerv::bind {
namespace {

// Takes a matrix on the GPU in question, and what an earlier call returned, if there was one.
int share_workspace(Call& call) {
    std::optional<Matrix> room;
    if (!call.is_absent(2)) room = call.matrix(2, "the workspace");
    if (room && room->nrow() != 1) call.reject(2, "the workspace", "one row");
    const Device device = call.self().device();
    if (device.is_host() || current_capture() == nullptr) fail("nothing is being captured");
    launch(device, kernels::ShareWorkspace{&room});
    return room ? call.push(*room) : 0;
}

const Bindings kRegistered([] { define("cuda", {{"share_workspace", share_workspace}}); });

}  // namespace
}  // namespace nerv::bind
