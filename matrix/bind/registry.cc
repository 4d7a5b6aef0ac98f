#include "bind/registry.h"

#include <deque>
#include <mutex>
#include <new>

#include "bind/collector.h"
#include "bind/profile.h"
#include "bind/system/interrupt.h"
#include "bind/trace.h"
#include "bind/userdata.h"
#include "io/stream/descriptor.h"

namespace nerv::bind {
namespace {

struct Entry {
    const char* table;
    Binding binding;
};

std::deque<Entry>& entries() {
    static auto& all = *new std::deque<Entry>;
    return all;
}

std::vector<void (*)()>& pending_definitions() {
    static std::vector<void (*)()> all;
    return all;
}

// "file:line: " of the nearest caller that is not part of nerv's own Lua library.
std::string callers_line(lua_State* L) {
    lua_getfield(L, kModuleState, "library prefix");
    const std::string prefix = lua_isstring(L, -1) != 0 ? lua_tostring(L, -1) : "";
    lua_pop(L, 1);
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame) != 0; ++level) {
        lua_getinfo(L, "Sl", &frame);
        const bool is_ours = !prefix.empty() && std::string_view(frame.source).starts_with(prefix);
        if (frame.currentline > 0 && !is_ours) return text(frame.short_src, ':', frame.currentline, ": ");
    }
    return "";
}

// Only std::exception is caught, because `catch (...)` would swallow Lua's own errors.
int dispatch(lua_State* L) {
    const auto& binding = *static_cast<const Binding*>(lua_touserdata(L, lua_upvalueindex(1)));
    try {
        const CollectorScope scope(L);
        const InterruptScope interruptible(L);
        Call call(L);
        if (tracing_threads != 0) {
            if (const std::optional<int> results = offer_to_tracer(binding, call)) return *results;
        }
        return profiling_threads == 0 ? binding.function(call) : run_profiled(binding, call);
    } catch (const std::exception& error) {
        const bool exhausted = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
        lua_settop(L, 0);
        const std::string name = binding.name.substr(binding.name.find_first_not_of('_'));
        Call(L).push(text(callers_line(L), name, ": ", exhausted ? "out of host memory" : error.what()));
    }
    return lua_error(L);
}

// Pushes `native[name]`, which the module's state also holds.
void push_table(lua_State* L, int module, int state, const char* name) {
    lua_getfield(L, module, name);
    if (!lua_isnil(L, -1)) return;
    lua_pop(L, 1);
    lua_newtable(L);
    for (const int holder : {module, state}) {
        lua_pushvalue(L, -1);
        lua_setfield(L, holder, name);
    }
}

// The classes start as bare metatables; the Lua side gives them their parents.
void add_matrix_class(lua_State* L, int state, MatrixClass kind) {
    lua_newtable(L);
    lua_pushcfunction(L, finalize);
    lua_setfield(L, -2, "__gc");
    lua_pushvalue(L, -1);
    lua_rawseti(L, state, class_number(kind));
    lua_pushvalue(L, -1);
    lua_pushinteger(L, class_number(kind));
    lua_rawset(L, state);
    lua_setfield(L, -2, class_name(kind.on_host ? kHost : Device{0}, kind.type).c_str());
}

int set_library_prefix(Call& call) {
    call.push(call.string(1, "the prefix"));
    lua_setfield(call.L, kModuleState, "library prefix");
    return 0;
}

const Bindings kRegistered([] {
    define("core", {{"set_library_prefix", set_library_prefix},
                    {"callers_line", [](Call& call) { return call.push(callers_line(call.L)); }}});
});

}  // namespace

void define(const char* table, std::initializer_list<Binding> bindings) {
    for (const Binding& binding : bindings) entries().push_back({table, binding});
}

Bindings::Bindings(void (*definitions)()) noexcept { pending_definitions().push_back(definitions); }

}  // namespace nerv::bind

extern "C" [[gnu::visibility("default")]] int luaopen_nerv_native(lua_State* L) {
    using namespace nerv::bind;
    static std::once_flag defined;
    std::call_once(defined, [] {
        nerv::io::reserve_standard_descriptors();
        for (const auto definitions : pending_definitions()) definitions();
    });

    lua_newtable(L);
    const int state = lua_gettop(L);
    lua_newtable(L);
    const int module = lua_gettop(L);

    push_table(L, module, state, "classes");
    for (const nerv::Type type : nerv::kTypes) {
        for (const bool on_host : {true, false}) add_matrix_class(L, state, {on_host, type});
    }
    lua_pop(L, 1);

    for (Entry& entry : entries()) {
        push_table(L, module, state, entry.table);
        lua_pushlightuserdata(L, &entry.binding);
        lua_pushvalue(L, state);
        lua_pushcclosure(L, dispatch, 2);
        lua_setfield(L, -2, entry.binding.name.c_str());
        lua_pop(L, 1);
    }
    return 1;
}
