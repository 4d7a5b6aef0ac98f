#include "io/run_folder.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

std::shared_ptr<io::RunFolder> folder(const Call& call) {
    return call.object<io::RunFolder>(1, "the folder", "a run's folder");
}

// The folder, whether it could be locked, and its absolute path.
int open(Call& call) {
    const auto opened = std::make_shared<io::RunFolder>(call.string(1, "the path"));
    call.push_object("run_folder", opened);
    call.push(opened->is_locked());
    call.push(opened->path().native());
    return 3;
}

int require_held(Call& call) {
    folder(call)->require_held();
    return 0;
}

int append(Call& call) {
    folder(call)->append(call.bytes(2, "the text"));
    return 0;
}

int cut(Call& call) { return call.push(folder(call)->cut(call.integer(2, "the size"))); }
int sync(Call& call) { return call.push(folder(call)->sync()); }

int close(Call& call) {
    folder(call)->close();
    return 0;
}

const Bindings kRegistered([] {
    define("run_folder", {{"open", open},
                          {"require_held", require_held},
                          {"append", append},
                          {"cut", cut},
                          {"sync", sync},
                          {"close", close}});
});

}  // namespace
}  // namespace nerv::bind
