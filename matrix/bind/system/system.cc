// What Lua's standard library lacks.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "bind/registry.h"
#include "io/stream/atomic_file.h"

namespace nerv::bind {
namespace {

int clock(Call& call) {
    return call.push(std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count());
}

int list_folder(Call& call) {
    const std::string path = call.string(1, "the path");
    std::vector<std::string> names;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
        names.push_back(entry->path().filename());
    }
    if (error) fail("cannot read the folder ", path, ": ", error.message());
    std::ranges::sort(names);
    lua_createtable(call.L, static_cast<int>(names.size()), 0);
    for (std::size_t k = 0; k < names.size(); ++k) {
        call.push(names[k]);
        lua_rawseti(call.L, -2, static_cast<int>(k + 1));
    }
    return 1;
}

// The width of the terminal behind a file descriptor, or nothing if it is not one.
int terminal_width(Call& call) {
    constexpr Index kUsualWidth = 80;
    const auto descriptor = static_cast<int>(call.integer(1, "the descriptor"));
    if (isatty(descriptor) == 0) return 0;
    winsize size{};
    ioctl(descriptor, TIOCGWINSZ, &size);
    return call.push(size.ws_col > 0 ? Index{size.ws_col} : kUsualWidth);
}

int are_one_file(Call& call) {
    return call.push(io::lead_to_one_file(call.string(1, "a path"), call.string(2, "the other path")));
}

const Bindings kRegistered([] {
    define("system", {{"clock", clock},
                      {"list_folder", list_folder},
                      {"terminal_width", terminal_width},
                      {"are_one_file", are_one_file}});
});

}  // namespace
}  // namespace nerv::bind
