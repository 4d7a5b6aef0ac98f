// In a process that was started alone, each of these checks its arguments and changes nothing.
#include "bind/registry.h"
#include "dist/group.h"
#include "dist/launcher.h"

namespace nerv::bind {
namespace {

using dist::Combine;
using dist::Group;

// The rank, the size, and a warning or "".
int join(Call& call) {
    const Group* group = Group::get();
    call.push(Index{group != nullptr ? group->rank() : 0});
    call.push(Index{group != nullptr ? group->size() : 1});
    return 2 + call.push(dist::why_alone());
}

Combine combination(const Call& call, int at) {
    const std::string name = call.string(at, "the op");
    if (name == "sum") return Combine::sum;
    if (name == "min") return Combine::min;
    if (name == "max") return Combine::max;
    call.reject(at, "the op", R"("sum", "min" or "max")");
}

int allreduce(Call& call) {
    const Matrix& m = call.matrix(1, "the first argument");
    const Combine op = combination(call, 2);
    if (Group* group = Group::get()) group->allreduce(m, op);
    return 0;
}

int root_at(const Call& call, int at) {
    const Index root = call.integer(at, "the root");
    const Group* group = Group::get();
    const int size = group != nullptr ? group->size() : 1;
    if (root < 0 || root >= size) fail("there is no rank ", root, "; they are numbered 0 to ", size - 1);
    return static_cast<int>(root);
}

int broadcast(Call& call) {
    const Matrix& m = call.matrix(1, "the first argument");
    const int root = root_at(call, 2);
    if (Group* group = Group::get()) group->broadcast(m, root);
    return 0;
}

int broadcast_text(Call& call) {
    const std::string text(call.bytes(1, "the text"));
    const int root = root_at(call, 2);
    Group* group = Group::get();
    return call.push(group != nullptr ? group->broadcast(text, root) : text);
}

int barrier(Call& /*call*/) {
    if (Group* group = Group::get()) group->barrier();
    return 0;
}

// Whether this is a rank other than 0, which has then waited for that one. It does not join the others.
int yield_to_first(Call& call) {
    Group* group = Group::joined();
    const bool yields = group != nullptr && group->rank() > 0;
    if (yields) group->wait_for_first();
    return call.push(yields);
}

int begin_sum(Call& call) {
    const Matrix& m = call.matrix(1, "the bucket");
    if (Group* group = Group::get()) group->begin_sum(m);
    return 0;
}

int finish_sums(Call& /*call*/) {
    if (Group* group = Group::get()) group->finish_sums();
    return 0;
}

// Why matrices like this one go through the host, or nothing.
int why_no_nccl(Call& call) {
    const Device device = call.matrix(1, "the matrix").device();
    Group* group = Group::get();
    if (group == nullptr || device.is_host()) return 0;
    group->barrier();
    const std::string& why = group->why_no_nccl(device);
    return why.empty() ? 0 : call.push(why);
}

const Bindings kRegistered([] {
    define("dist", {{"join", join},
                    {"allreduce", allreduce},
                    {"broadcast", broadcast},
                    {"broadcast_text", broadcast_text},
                    {"barrier", barrier},
                    {"yield_to_first", yield_to_first},
                    {"begin_sum", begin_sum},
                    {"finish_sums", finish_sums},
                    {"why_no_nccl", why_no_nccl}});
});

}  // namespace
}  // namespace nerv::bind
