// nerv.read_mlf, and an MLF that gives one transcription at a time.
#include "bind/mlf.h"

#include "bind/registry.h"
#include "io/load.h"

namespace nerv::bind {
namespace {

int push_labels(const Call& call, const std::vector<io::Label>& labels) {
    lua_createtable(call.L, static_cast<int>(labels.size()), 0);
    int position = 0;
    for (const io::Label& label : labels) {
        lua_createtable(call.L, 0, 4);
        call.set_field("label", label.name);
        if (label.start) call.set_field("start", *label.start);
        if (label.stop) call.set_field("stop", *label.stop);
        if (label.score) call.set_field("score", *label.score);
        lua_rawseti(call.L, -2, ++position);
    }
    return 1;
}

int read_mlf(Call& call) {
    call.require_at_most(1);
    return push_transcriptions(call, *io::open_mlf(call.string(1, "the path")));
}

int open_mlf(Call& call) {
    return call.push_object("mlf", io::open_mlf(call.string(1, "the path"), call.string(2, "the extension")));
}

// Nothing, for a key that the file lacks.
int labels(Call& call) {
    const auto mlf = call.object<io::Mlf>(1, "the file", "an MLF");
    const std::string_view key = call.bytes(2, "the key");
    return mlf->has(key) ? push_labels(call, mlf->labels(key)) : 0;
}

const Bindings kRegistered([] {
    define("files", {{"read_mlf", read_mlf}});
    define("mlf", {{"open", open_mlf}, {"labels", labels}});
});

}  // namespace

int push_transcriptions(const Call& call, const io::Mlf& mlf) {
    lua_newtable(call.L);
    for (const std::string& key : mlf.keys()) {
        call.push(key);
        push_labels(call, mlf.labels(key));
        lua_rawset(call.L, -3);
    }
    return 1;
}

}  // namespace nerv::bind
