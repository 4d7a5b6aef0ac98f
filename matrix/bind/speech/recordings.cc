// The utterances of an audio file or a corpus, for commands that read a long one part by part.
#include "bind/registry.h"
#include "corpus/inputs.h"
#include "io/detect.h"
#include "io/stream/paths.h"

namespace nerv::bind {
namespace {

struct Recordings {
    std::shared_ptr<const corpus::Inputs> inputs;
    std::unique_ptr<io::Reader> reader;
};

// (path, allow_commands, prefers_features). It also gives their number.
int open(Call& call) {
    const std::string path = call.string(1, "the path");
    const io::ReadOptions options{.allow_commands = call.flag(2, "allow_commands"),
                                  .prefers_features = call.flag(3, "prefers_features")};
    const auto inputs = options.prefers_features && io::is_folder(path)
                            ? std::make_shared<const corpus::Inputs>(io::open(path, options), [] {})
                            : corpus::open_sounds(path, options.allow_commands, [] {});
    call.push_object("recordings", std::make_shared<Recordings>(Recordings{inputs, inputs->reader()}));
    return 1 + call.push(inputs->size());
}

/// Runs `body` with the recordings and the position that the call starts with.
template <class Body>
int about_one(const Call& call, Body body) {
    const auto all = call.object<Recordings>(1, "the recordings", "open ones");
    const Index position = call.integer(2, "the position");
    if (position < 0 || position >= all->inputs->size()) call.reject(2, "the position", "that of a recording");
    return all->inputs->about(position, [&] { return body(*all, position); });
}

int describe(Call& call) {
    return about_one(call, [&](Recordings& all, Index position) {
        const std::optional<std::string> speaker = all.inputs->annotation(position).speaker;
        lua_newtable(call.L);
        call.set_field("key", all.inputs->key(position));
        if (speaker) call.set_field("speaker", *speaker);
        return 1;
    });
}

// (recordings, position [, start, seconds]). It also gives the rate, if this is audio.
int read(Call& call) {
    return about_one(call, [&](Recordings& all, Index position) {
        const io::Entry entry =
            call.is_absent(3) ? all.reader->read(position)
                              : all.reader->read_part(position, call.number(3, "start"), call.number(4, "seconds"));
        call.push(entry.matrix);
        return entry.info.rate ? 1 + call.push(*entry.info.rate) : 1;
    });
}

// A folder's is "folder".
int format_of(Call& call) {
    const std::string path = call.string(1, "the path");
    if (!io::is_regular_file(path)) return io::is_folder(path) ? call.push("folder") : 0;
    return call.push(io::within(path, [&] {
        io::Source source = io::open_unpacked(path);
        return io::detect_format(source);
    }));
}

const Bindings kRegistered([] {
    define("recordings", {{"open", open}, {"describe", describe}, {"read", read}, {"format_of", format_of}});
});

}  // namespace
}  // namespace nerv::bind
