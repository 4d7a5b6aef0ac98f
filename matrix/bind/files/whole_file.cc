// Small files that Lua code parses or composes itself.
#include "bind/registry.h"
#include "io/kaldi/script.h"
#include "io/kaldi/specifier.h"
#include "io/stream/atomic_file.h"
#include "io/text/words.h"

namespace nerv::bind {
namespace {

int read_text(Call& call) {
    const std::string path = call.string(1, "the path");
    return call.push(io::within(path, [&] {
        io::Source source = io::Source::of_file(path);
        return io::read_text(source);
    }));
}

// A Kaldi list, such as utt2spk.
int open_list(Call& call) {
    const std::string path = call.string(1, "the path");
    return call.push_object(
        "list", io::within(path, [&] { return std::make_shared<io::KaldiList>(io::open_kaldi_list(path)); }));
}

int find_in_list(Call& call) {
    const auto value = call.object<io::KaldiList>(1, "the list", "an open one")->find(call.bytes(2, "the key"));
    return value ? call.push(*value) : 0;
}

int write_bytes(Call& call) {
    const std::string path = call.string(1, "the path");
    const std::string_view bytes = call.bytes(2, "the content");
    io::within(path, [&] {
        io::AtomicFile file(path);
        file.write(bytes);
        file.commit();
    });
    return 0;
}

const Bindings kRegistered([] {
    define("files", {{"read_text", read_text}, {"write_bytes", write_bytes}});
    define("list", {{"open", open_list}, {"get", find_in_list}});
});

}  // namespace
}  // namespace nerv::bind
