// The prompt's line editor: libedit, which is opened only when there is a terminal to edit on.
#include <fcntl.h>
#include <histedit.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "bind/registry.h"
#include "core/library.h"

namespace nerv::bind {
namespace {

struct Libedit {
    SharedLibrary library{"libedit.so.2"};
#define NERV_IMPORT(name) decltype(::name)* name = library.function<decltype(::name)>(#name);
    NERV_IMPORT(el_init)
    NERV_IMPORT(el_set)
    NERV_IMPORT(el_get)
    NERV_IMPORT(el_source)
    NERV_IMPORT(el_resize)
    NERV_IMPORT(el_gets)
    NERV_IMPORT(el_push)
    NERV_IMPORT(el_line)
    NERV_IMPORT(el_cursor)
    NERV_IMPORT(el_insertstr)
    NERV_IMPORT(history_init)
    NERV_IMPORT(history)
#undef NERV_IMPORT
};

constexpr int kHistorySize = 10000;
// Brackets the parts of a prompt that take no room.
constexpr char kInvisible = '\1';
constexpr std::string_view kPasteEnd = "\033[201~";
// Where `read` keeps its Lua callback while libedit runs.
constexpr int kCallback = 3;

// There is one terminal, and so one editor.
struct Editor : Libedit {
    EditLine* line = el_init("nerv", stdin, stdout, stderr);
    History* past = history_init();
    lua_State* L = nullptr;
    std::string prompt;
    std::optional<std::string> paste;
    bool cancelled = false;
};

Editor* editor = nullptr;

bool input_is_waiting() {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, 0) > 0;
}

// The callback takes the text before the cursor. It returns the text to insert, and perhaps some to show below.
unsigned char on_tab(EditLine* line, int /*key*/) {
    // A terminal that does not bracket its pastes sends their tabs as keys.
    if (input_is_waiting()) {
        editor->el_insertstr(line, "\t");
        return CC_REFRESH;
    }
    lua_State* L = editor->L;
    const LineInfo* info = editor->el_line(line);
    const int top = lua_gettop(L);
    lua_pushvalue(L, kCallback);
    lua_pushlstring(L, info->buffer, info->cursor - info->buffer);
    unsigned char outcome = CC_ERROR;
    if (lua_pcall(L, 1, 2, 0) == 0 && lua_isstring(L, -2) != 0) {
        editor->el_insertstr(line, lua_tostring(L, -2));
        const char* below = lua_tostring(L, -1);
        if (below != nullptr) std::printf("\n%s\n", below);
        outcome = below != nullptr ? CC_REDISPLAY : CC_REFRESH;
    }
    lua_settop(L, top);
    return outcome;
}

unsigned char on_cancel(EditLine* line, int /*key*/) {
    if (std::exchange(editor->cancelled, true)) return CC_EOF;
    // What follows must not be written over the input, so the cursor goes to its end and the key comes again.
    const LineInfo* info = editor->el_line(line);
    editor->el_cursor(line, static_cast<int>(info->lastchar - info->cursor));
    editor->el_push(line, "\3");
    return CC_CURSOR;
}

unsigned char on_paste(EditLine* line, int /*key*/) {
    std::string text;
    for (char byte = 0; !text.ends_with(kPasteEnd); text += byte == '\r' ? '\n' : byte) {
        if (read(STDIN_FILENO, &byte, 1) != 1) return CC_EOF;
    }
    text.resize(text.size() - kPasteEnd.size());
    if (text.find('\n') == std::string::npos) {
        editor->el_insertstr(line, text.c_str());
        return CC_REFRESH;
    }
    // libedit cannot draw more lines than the screen has, so the caller takes these.
    const LineInfo* info = editor->el_line(line);
    editor->paste = std::string(info->buffer, info->cursor) + text + std::string(info->cursor, info->lastchar);
    return CC_EOF;
}

char* prompt_of(EditLine* /*line*/) { return editor->prompt.data(); }

// There Escape is a key of its own, so it cannot also open a bracketed paste.
bool is_vi() {
    if (editor == nullptr) fail("the editor is not open");
    const char* name = "";
    editor->el_get(editor->line, EL_EDITOR, &name);
    return std::string_view(name) == "vi";
}

int open_editor(Call& /*call*/) {
    if (editor != nullptr) return 0;
    editor = new Editor;
    const auto set = [](int what, auto... values) { editor->el_set(editor->line, what, values...); };
    HistEvent event;
    editor->history(editor->past, &event, H_SETSIZE, kHistorySize);
    editor->history(editor->past, &event, H_SETUNIQUE, 1);
    set(EL_HIST, editor->history, editor->past);
    set(EL_PROMPT_ESC, prompt_of, kInvisible);
    set(EL_EDITOR, "emacs");
    set(EL_SIGNAL, 1);
    set(EL_ADDFN, "nerv-complete", "Complete a name", on_tab);
    set(EL_ADDFN, "nerv-cancel", "Drop the input", on_cancel);
    set(EL_ADDFN, "nerv-paste", "Take a bracketed paste", on_paste);
    constexpr std::array<std::array<const char*, 2>, 10> kKeys{{{"^R", "em-inc-search-prev"},
                                                                {"^W", "ed-delete-prev-word"},
                                                                {"\\e[A", "ed-search-prev-history"},
                                                                {"\\eOA", "ed-search-prev-history"},
                                                                {"\\e[B", "ed-search-next-history"},
                                                                {"\\eOB", "ed-search-next-history"},
                                                                {"\\e[3~", "ed-delete-next-char"},
                                                                {"\\e[1;5C", "em-next-word"},
                                                                {"\\e[1;5D", "ed-prev-word"},
                                                                {"^U", "vi-kill-line-prev"}}};
    for (const auto& [key, action] : kKeys) set(EL_BIND, key, action, nullptr);
    // A `bind -v` or `bind -e` in ~/.editrc clears every key, so those that the prompt relies on come after it.
    editor->el_source(editor->line, nullptr);
    set(EL_BIND, "^I", "nerv-complete", nullptr);
    set(EL_BIND, "^C", "nerv-cancel", nullptr);
    if (is_vi()) {
        set(EL_BIND, "-a", "^C", "nerv-cancel", nullptr);
    } else {
        set(EL_BIND, "\\e[200~", "nerv-paste", nullptr);
    }
    return 0;
}

// As a signal, Ctrl-C could come between two reads and be missed. libedit undoes this when the line ends.
void make_ctrl_c_a_key() {
    editor->el_set(editor->line, EL_PREP_TERM, 1);
    termios modes{};
    if (tcgetattr(STDIN_FILENO, &modes) != 0 || (modes.c_lflag & ICANON) != 0) return;
    modes.c_cc[VINTR] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

// read(prompt, start, callback) gives "line" and its text, "paste" and the line with the paste in it, "cancel" or
// "end". `start` is typed for the user.
int read_line(Call& call) {
    if (editor == nullptr) fail("the editor is not open");
    editor->prompt = call.string(1, "the prompt");
    const std::string start = call.string(2, "the start");
    editor->L = call.L;
    editor->cancelled = false;
    editor->paste.reset();
    editor->el_resize(editor->line);
    make_ctrl_c_a_key();
    if (!start.empty()) editor->el_push(editor->line, start.c_str());
    int count = 0;
    errno = 0;
    const char* text = editor->el_gets(editor->line, &count);
    if (text != nullptr) {
        call.push("line");
        return 1 + call.push(text);
    }
    if (!editor->paste) return call.push(editor->cancelled || (count < 0 && errno == EINTR) ? "cancel" : "end");
    call.push("paste");
    return 1 + call.push(*editor->paste);
}

int remember(Call& call) {
    if (editor == nullptr) fail("the editor is not open");
    HistEvent event;
    editor->history(editor->past, &event, H_ENTER, call.string(1, "the entry").c_str());
    return 0;
}

// Lua cannot choose a new file's permissions.
int create_private(Call& call) {
    const int descriptor = open(call.string(1, "the path").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor >= 0) close(descriptor);
    return 0;
}

const Bindings kRegistered([] {
    define("editor", {{"open", open_editor},
                      {"read", read_line},
                      {"input_is_waiting", [](Call& call) { return call.push(input_is_waiting()); }},
                      {"is_vi", [](Call& call) { return call.push(is_vi()); }},
                      {"remember", remember},
                      {"create_private", create_private}});
});

}  // namespace
}  // namespace nerv::bind
