#include "bind/options.h"

#include <algorithm>

namespace nerv::bind {

Options::Options(const Call& call, int at, std::span<const std::string_view> keys) : call_(call), at_(at) {
    if (call.is_absent(at)) return;
    if (!call.is(at, LUA_TTABLE)) call.reject(at, "the options", "a table");
    for (lua_pushnil(call.L); lua_next(call.L, at) != 0; lua_pop(call.L, 1)) {
        const std::string_view key = call.bytes(-2, "the name of an option");
        if (std::ranges::find(keys, key) != keys.end()) continue;
        std::string known;
        for (const std::string_view name : keys) known += text(known.empty() ? "" : ", ", name);
        fail("unknown option \"", key, "\"; the options are ", known);
    }
}

bool Options::push(const char* key) const {
    if (call_.is_absent(at_)) return false;
    lua_pushstring(call_.L, key);
    lua_rawget(call_.L, at_);
    if (!lua_isnil(call_.L, -1)) return true;
    lua_pop(call_.L, 1);
    return false;
}

}  // namespace nerv::bind
