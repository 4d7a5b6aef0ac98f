// Ctrl-C at the prompt. lua/nerv/interrupt.lua says what it stops, and when.
#pragma once

#include <lua.hpp>

namespace nerv::bind {

/// Lasts for one call from Lua into C++. The prompt waits for such a call, where it would give up on a compiled loop.
class InterruptScope {
public:
    explicit InterruptScope(lua_State* L);
    ~InterruptScope();
    InterruptScope(const InterruptScope&) = delete;
    InterruptScope& operator=(const InterruptScope&) = delete;

private:
    bool counted_;
};

}  // namespace nerv::bind
