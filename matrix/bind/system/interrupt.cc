#include "bind/system/interrupt.h"

#include <atomic>

#include "bind/registry.h"
#include "bind/userdata.h"
#include "system/ctrl_c.h"

namespace nerv::bind {
namespace {

namespace ctrl_c = system::ctrl_c;

std::atomic<lua_State*> watched{nullptr};
std::string library_prefix;
std::atomic<bool> traces_dropped{false};

// It stays armed, so that a loop around a pcall cannot swallow the error.
void stop_script(lua_State* L, lua_Debug* frame) {
    ctrl_c::acknowledge();
    lua_getinfo(L, "S", frame);
    if (std::string_view(frame->source).starts_with(library_prefix) && !ctrl_c::take_insistence()) return;
    luaL_where(L, 0);
    lua_pushliteral(L, "interrupted");
    lua_concat(L, 2);
    lua_error(L);
}

void arm_hook() {
    traces_dropped = false;
    lua_sethook(watched, stop_script, LUA_MASKCOUNT, 1);
}

int watch(Call& call) {
    if (watched != nullptr) fail("Ctrl-C is watched already");
    lua_getfield(call.L, kModuleState, "library prefix");
    library_prefix = call.string(-1, "the prefix");
    watched = call.L;
    ctrl_c::watch(arm_hook);
    return 0;
}

// Returns whether Ctrl-C was pressed.
int unwatch(Call& call) {
    const bool was_pressed = ctrl_c::unwatch();
    watched = nullptr;
    if (lua_gethook(call.L) == stop_script) lua_sethook(call.L, nullptr, 0, 0);
    return call.push(was_pressed);
}

const Bindings kRegistered([] {
    define("interrupt", {{"take_over", [](Call&) { return ctrl_c::take_over(), 0; }},
                         {"watch", watch},
                         {"unwatch", unwatch},
                         {"press", [](Call&) { return ctrl_c::press(), 0; }},
                         {"is_watched", [](Call& call) { return call.push(watched != nullptr); }},
                         {"pending", [](Call& call) { return call.push(ctrl_c::is_pending()); }}});
});

}  // namespace

InterruptScope::InterruptScope(lua_State* L) : counted_(watched.load(std::memory_order_relaxed) != nullptr) {
    if (!counted_) return;
    ctrl_c::enter_operation();
    // A hook never fires in compiled code, so the caller must go on in the interpreter.
    if (ctrl_c::is_pending() && !traces_dropped.exchange(true))
        luaJIT_setmode(L, 0, LUAJIT_MODE_ENGINE | LUAJIT_MODE_FLUSH);
}

InterruptScope::~InterruptScope() {
    if (counted_) ctrl_c::leave_operation();
}

}  // namespace nerv::bind
