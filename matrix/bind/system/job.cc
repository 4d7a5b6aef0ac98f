// What a long job needs so that it can be stopped and go on: a moment's delay of signals, and the state of Lua's random
// numbers.
#include <cstring>

#include "bind/registry.h"
#include "system/signal_delay.h"

namespace nerv::bind {
namespace {

using system::SignalDelay;

// delay_signals(with_sigint) gives an object that delays them until it is released or collected.
int delay_signals(Call& call) {
    const bool with_interrupt = call.flag(1, "the argument");
    lua_State* L = call.L;
    std::function<bool()> is_suspended;
    if (lua_pushthread(L) == 0) is_suspended = [L] { return lua_status(L) == LUA_YIELD; };
    call.push_object("job", std::make_shared<SignalDelay>(with_interrupt, is_suspended));
    // The coroutine must last as long as the delay that looks at it.
    lua_createtable(L, 1, 0);
    lua_pushthread(L);
    lua_rawseti(L, -2, 1);
    lua_setfenv(L, -2);
    return 1;
}

int release_signals(Call& call) {
    return call.push(Index{call.object<SignalDelay>(1, "the delay", "what delay_signals gave")->release()});
}

int raise_signal(Call& call) {
    SignalDelay::pass_on(static_cast<int>(call.integer(1, "the signal")));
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
    define("job", {{"delay_signals", delay_signals},
                   {"signal", [](Call& call) { return call.push(Index{SignalDelay::caught()}); }},
                   {"release_signals", release_signals},
                   {"raise", raise_signal},
                   {"lua_random", lua_random},
                   {"set_lua_random", set_lua_random}});
});

}  // namespace
}  // namespace nerv::bind
