#include "system/line_editor.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "bind/registry.h"
#include "io/stream/descriptor.h"

namespace nerv::bind {
namespace {

namespace editor = system::line_editor;

int open_editor(Call& /*call*/) {
    editor::open();
    return 0;
}

// read(prompt, start, complete) gives the kind of input and perhaps its text. `complete` returns the text to insert,
// and perhaps some to show below.
int read_line(Call& call) {
    const auto complete = [L = call.L](std::string_view before) {
        const int top = lua_gettop(L);
        lua_pushvalue(L, 3);
        lua_pushlstring(L, before.data(), before.size());
        std::optional<editor::Completion> completion;
        if (lua_pcall(L, 1, 2, 0) == 0 && lua_isstring(L, -2) != 0) {
            completion = {lua_tostring(L, -2)};
            if (const char* below = lua_tostring(L, -1)) completion->shown_below = below;
        }
        lua_settop(L, top);
        return completion;
    };
    const editor::Input input = editor::read(call.string(1, "the prompt"), call.string(2, "the start"), complete);
    call.push(input.kind);
    return input.text ? 1 + call.push(*input.text) : 1;
}

int remember(Call& call) {
    editor::remember(call.string(1, "the entry"));
    return 0;
}

// Lua cannot choose a new file's permissions.
int create_private(Call& call) {
    const io::Descriptor file(
        open(call.string(1, "the path").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    return 0;
}

const Bindings kRegistered([] {
    define("editor", {{"open", open_editor},
                      {"read", read_line},
                      {"input_is_waiting", [](Call& call) { return call.push(editor::input_is_waiting()); }},
                      {"is_vi", [](Call& call) { return call.push(editor::is_vi()); }},
                      {"remember", remember},
                      {"create_private", create_private}});
});

}  // namespace
}  // namespace nerv::bind
