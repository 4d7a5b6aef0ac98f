// nerv.read_mlf, and the class of each frame for TNetReader.
#include "bind/files/mlf.h"

#include "bind/registry.h"
#include "io/htk/frame_labels.h"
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

// (path, extension, list)
int open_frame_labels(Call& call) {
    auto mlf = io::open_mlf(call.string(1, "the path"), call.string(2, "the extension"));
    return call.push_object("mlf", std::make_shared<io::FrameLabels>(std::move(mlf), call.string(3, "the list")));
}

// (labels, the MLF's folder of label files, logical name, frames, period). Labels may run past the last frame.
int frame_labels(Call& call) {
    const auto labels = call.object<io::FrameLabels>(1, "the labels", "those of an MLF");
    const std::string folder = call.string(2, "the folder");
    const std::string name = call.string(3, "the name");
    const Index frames = call.integer(4, "the frames");
    const std::string path = io::without_extension(name);
    const std::string in_folder = folder + path.substr(path.rfind('/') + 1);
    const auto key = !folder.empty() && labels->mlf().has(in_folder) ? in_folder : labels->key_for(path);
    if (!key) fail("it has no labels for ", name);
    const auto found = labels->expand(*key, call.number(5, "the period"), frames);
    if (const auto* fault = std::get_if<std::string>(&found)) fail(name, ": ", *fault);
    const auto& row = std::get<Matrix>(found);
    if (row.ncol() < frames) fail(name, ": its frame ", row.ncol(), " of ", frames, " has no label");
    return call.push(row.reshaped(frames, 1));
}

const Bindings kRegistered([] {
    define("files", {{"read_mlf", read_mlf}});
    define("mlf", {{"open", open_frame_labels}, {"frame_labels", frame_labels}});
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
