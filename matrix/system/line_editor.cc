#include "system/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/library.h"

namespace nerv::system::line_editor {
namespace {

// Debian and its kin number the library differently from its authors.
SharedLibrary load_libedit() {
    try {
        return SharedLibrary("libedit.so.0");
    } catch (const Error&) {
        return SharedLibrary("libedit.so.2");
    }
}

struct Libedit {
    SharedLibrary library = load_libedit();
    NERV_IMPORT(el_init);
    NERV_IMPORT(el_set);
    NERV_IMPORT(el_get);
    NERV_IMPORT(el_source);
    NERV_IMPORT(el_resize);
    NERV_IMPORT(el_gets);
    NERV_IMPORT(el_push);
    NERV_IMPORT(el_line);
    NERV_IMPORT(el_cursor);
    NERV_IMPORT(el_insertstr);
    NERV_IMPORT(history_init);
    NERV_IMPORT(history);
};

constexpr int kHistorySize = 10000;
// Brackets the parts of a prompt that take no room.
constexpr char kInvisible = '\1';
constexpr std::string_view kPasteEnd = "\033[201~";

struct Editor : Libedit {
    EditLine* line = el_init("nerv", stdin, stdout, stderr);
    History* past = history_init();
    Completer complete;
    std::string prompt;
    std::optional<std::string> paste;
    bool cancelled = false;
};

Editor* editor = nullptr;

void require_open() {
    if (editor == nullptr) fail("the editor is not open");
}

unsigned char on_tab(EditLine* line, int /*key*/) {
    // A terminal that does not bracket its pastes sends their tabs as keys.
    if (input_is_waiting()) {
        editor->el_insertstr(line, "\t");
        return CC_REFRESH;
    }
    const LineInfo* info = editor->el_line(line);
    const std::optional<Completion> completion = editor->complete({info->buffer, info->cursor});
    if (!completion) return CC_ERROR;
    editor->el_insertstr(line, completion->inserted.c_str());
    if (!completion->shown_below) return CC_REFRESH;
    std::printf("\n%s\n", completion->shown_below->c_str());
    return CC_REDISPLAY;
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
        if (::read(STDIN_FILENO, &byte, 1) != 1) return CC_EOF;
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

// As a signal, Ctrl-C could come between two reads and be missed. libedit undoes this when the line ends.
void make_ctrl_c_a_key() {
    editor->el_set(editor->line, EL_PREP_TERM, 1);
    termios modes{};
    if (tcgetattr(STDIN_FILENO, &modes) != 0 || (modes.c_lflag & ICANON) != 0) return;
    modes.c_cc[VINTR] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

}  // namespace

bool input_is_waiting() {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, 0) > 0;
}

bool is_vi() {
    require_open();
    const char* name = "";
    editor->el_get(editor->line, EL_EDITOR, &name);
    return std::string_view(name) == "vi";
}

void open() {
    if (editor != nullptr) return;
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
}

Input read(std::string prompt, const std::string& start, Completer complete) {
    require_open();
    editor->prompt = std::move(prompt);
    editor->complete = std::move(complete);
    editor->cancelled = false;
    editor->paste.reset();
    editor->el_resize(editor->line);
    make_ctrl_c_a_key();
    if (!start.empty()) editor->el_push(editor->line, start.c_str());
    int count = 0;
    errno = 0;
    const char* text = editor->el_gets(editor->line, &count);
    if (text != nullptr) return {"line", text};
    if (editor->paste) return {"paste", editor->paste};
    return {editor->cancelled || (count < 0 && errno == EINTR) ? "cancel" : "end"};
}

void remember(const std::string& entry) {
    require_open();
    HistEvent event;
    editor->history(editor->past, &event, H_ENTER, entry.c_str());
}

}  // namespace nerv::system::line_editor
