#include "bind/interrupt.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "bind/registry.h"
#include "bind/userdata.h"

namespace nerv::bind {
namespace {

// One Lua state is watched at a time, on one thread.
std::atomic<lua_State*> watched{nullptr};
pthread_t watched_thread;
std::string library_prefix;

std::atomic<int> presses{0};
std::atomic<int> open_calls{0};
std::atomic<bool> lua_has_run{false};  // since the last press
std::atomic<bool> traces_dropped{false};
std::atomic<bool> stop_library{false};

// It stays armed, so that a loop around a pcall cannot swallow the error.
void stop_script(lua_State* L, lua_Debug* frame) {
    lua_has_run = true;
    lua_getinfo(L, "S", frame);
    if (std::string_view(frame->source).starts_with(library_prefix) && !stop_library.exchange(false)) return;
    luaL_where(L, 0);
    lua_pushliteral(L, "interrupted");
    lua_concat(L, 2);
    lua_error(L);
}

void say(std::string_view message) { std::ignore = write(STDERR_FILENO, message.data(), message.size()); }

void on_press(int /*signal*/) {
    lua_State* L = watched;
    if (L == nullptr) return;
    if (pthread_equal(pthread_self(), watched_thread) == 0) {
        pthread_kill(watched_thread, SIGINT);
        return;
    }
    const int saved_errno = errno;
    const int count = ++presses;
    if (!lua_has_run.exchange(false) && count > 1) {
        if (open_calls > 0 && count == 2) {
            say("\nwaiting for an operation to finish; one more Ctrl-C exits\n");
        } else {
            say("\nnerv: this code cannot be stopped; exiting\n");
            std::ignore = signal(SIGINT, SIG_DFL);
            std::ignore = raise(SIGINT);
        }
    } else if (count > 1) {
        stop_library = true;
    }
    traces_dropped = false;
    lua_sethook(L, stop_script, LUA_MASKCOUNT, 1);
    errno = saved_errno;
}

// From now on Ctrl-C does nothing unless it is watched, except that a read or a sleep ends.
int take_over(Call& /*call*/) {
    struct sigaction action{};
    action.sa_handler = on_press;
    sigaction(SIGINT, &action, nullptr);
    return 0;
}

int watch(Call& call) {
    if (watched != nullptr) fail("Ctrl-C is watched already");
    lua_getfield(call.L, kModuleState, "library prefix");
    library_prefix = call.string(-1, "the prefix");
    watched_thread = pthread_self();
    presses = 0;
    stop_library = false;
    watched = call.L;
    return take_over(call);
}

// Returns whether Ctrl-C was pressed.
int unwatch(Call& call) {
    if (watched.exchange(nullptr) == nullptr) return call.push(false);
    if (lua_gethook(call.L) == stop_script) lua_sethook(call.L, nullptr, 0, 0);
    return call.push(presses.exchange(0) > 0);
}

// For a press that this process did not see.
int press(Call& /*call*/) {
    on_press(SIGINT);
    return 0;
}

const Bindings kRegistered([] {
    define("interrupt", {{"take_over", take_over},
                         {"watch", watch},
                         {"unwatch", unwatch},
                         {"press", press},
                         {"is_watched", [](Call& call) { return call.push(watched != nullptr); }},
                         {"pending", [](Call& call) { return call.push(presses > 0); }}});
});

}  // namespace

InterruptScope::InterruptScope(lua_State* L) : counted_(watched.load(std::memory_order_relaxed) != nullptr) {
    if (!counted_) return;
    ++open_calls;
    // A hook never fires in compiled code, so the caller must go on in the interpreter.
    if (presses > 0 && !traces_dropped.exchange(true)) luaJIT_setmode(L, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_FLUSH);
}

InterruptScope::~InterruptScope() {
    if (counted_) --open_calls;
}

}  // namespace nerv::bind
