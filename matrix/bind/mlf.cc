// nerv.read_mlf.
#include "bind/registry.h"
#include "io/files.h"

namespace nerv::bind {
namespace {

void push_label(const Call& call, const io::Label& label) {
    lua_createtable(call.L, 0, 4);
    call.set_field("label", label.name);
    if (label.start) call.set_field("start", *label.start);
    if (label.stop) call.set_field("stop", *label.stop);
    if (label.score) call.set_field("score", *label.score);
}

int read_mlf(Call& call) {
    call.require_at_most(1);
    const std::vector<io::Transcription> transcriptions = io::load_mlf(call.string(1, "the path"));
    lua_newtable(call.L);
    for (const auto& [key, labels] : transcriptions) {
        call.push(key);
        lua_createtable(call.L, static_cast<int>(labels.size()), 0);
        int position = 0;
        for (const io::Label& label : labels) {
            push_label(call, label);
            lua_rawseti(call.L, -2, ++position);
        }
        lua_rawset(call.L, -3);
    }
    return 1;
}

const Bindings kRegistered([] { define("files", {{"read_mlf", read_mlf}}); });

}  // namespace
}  // namespace nerv::bind
