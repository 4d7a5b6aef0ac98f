// What a long job needs so that it can be stopped and go on: a moment's delay of SIGINT and SIGTERM, and the state of
// Lua's random numbers.
#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <optional>

#include "bind/registry.h"

namespace nerv::bind {
namespace {

using Action = struct sigaction;

std::atomic<int> caught{0};
// A callback may start a second job, and only the outermost one changes the handlers.
int catchers = 0;
std::optional<Action> before_interrupt, before_terminate;

// A second Ctrl-C does not wait. Schedulers repeat SIGTERM of their own accord, so that one still does.
void note_signal(int number) {
    if (caught.exchange(number) != SIGINT || number != SIGINT) return;
    std::ignore = std::signal(SIGINT, SIG_DFL);
    std::ignore = std::raise(SIGINT);
}

// A signal that the process was told to ignore stays ignored.
std::optional<Action> take_over(int number) {
    Action before{};
    sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) return std::nullopt;
    Action ours{};
    ours.sa_handler = note_signal;
    ours.sa_flags = SA_RESTART;
    sigaction(number, &ours, nullptr);
    return before;
}

// catch_signals(with_sigint)
int catch_signals(Call& call) {
    const bool with_interrupt = call.flag(1, "the argument");
    if (catchers++ > 0) return 0;
    caught = 0;
    before_interrupt = with_interrupt ? take_over(SIGINT) : std::nullopt;
    before_terminate = take_over(SIGTERM);
    return 0;
}

// The signal that has come, or 0.
int caught_signal(Call& call) { return call.push(Index{caught}); }

int release_signals(Call& call) {
    catchers = std::max(catchers - 1, 0);
    if (catchers == 0) {
        if (before_interrupt) sigaction(SIGINT, &*before_interrupt, nullptr);
        if (before_terminate) sigaction(SIGTERM, &*before_terminate, nullptr);
    }
    return caught_signal(call);
}

int raise_signal(Call& call) {
    const auto number = static_cast<int>(call.integer(1, "the signal"));
    if (catchers == 0) std::ignore = std::raise(number);
    return 0;
}

// LuaJIT keeps its generator's four words at the start of math.random's first upvalue. A script that has replaced the
// function has none.
constexpr Index kGeneratorBytes = 32;

void* lua_generator(lua_State* L) {
    lua_getglobal(L, "math");
    if (!lua_istable(L, -1)) return nullptr;
    lua_getfield(L, -1, "random");
    if (lua_iscfunction(L, -1) == 0 || lua_getupvalue(L, -1, 1) == nullptr) return nullptr;
    return lua_type(L, -1) == LUA_TUSERDATA && lua_objlen(L, -1) >= kGeneratorBytes ? lua_touserdata(L, -1) : nullptr;
}

int lua_random(Call& call) {
    Matrix bytes(kHost, Type::Byte, 1, kGeneratorBytes);
    if (const void* generator = lua_generator(call.L)) std::memcpy(bytes.view().data, generator, kGeneratorBytes);
    return call.push(std::move(bytes));
}

int set_lua_random(Call& call) {
    const Matrix& bytes = call.matrix(1, "the state");
    if (!bytes.device().is_host() || bytes.type() != Type::Byte || bytes.nrow() != 1 ||
        bytes.ncol() != kGeneratorBytes) {
        call.reject(1, "the state", "what lua_random gave");
    }
    if (void* generator = lua_generator(call.L)) std::memcpy(generator, bytes.view().data, kGeneratorBytes);
    return 0;
}

const Bindings kRegistered([] {
    define("job", {{"catch_signals", catch_signals},
                   {"signal", caught_signal},
                   {"release_signals", release_signals},
                   {"raise", raise_signal},
                   {"lua_random", lua_random},
                   {"set_lua_random", set_lua_random}});
});

}  // namespace
}  // namespace nerv::bind
