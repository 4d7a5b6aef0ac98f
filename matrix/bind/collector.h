// Lua's collector sees a matrix as a few dozen bytes. This tells it about the rest.
#pragma once

#include <lua.hpp>

#include "core/storage.h"

namespace nerv::bind {

/// Collects if the bytes behind userdata have grown enough since the last time.
void collect_if_due(lua_State* L);

/// Frees what networks keep for their next call, as an allocation that fails does.
void drop_caches(lua_State* L);

/// While this lives, an allocation that fails on this thread collects `L`'s garbage and tries again.
class CollectorScope {
public:
    explicit CollectorScope(lua_State* L);
    CollectorScope(const CollectorScope&) = delete;
    CollectorScope& operator=(const CollectorScope&) = delete;
    ~CollectorScope() { current_ = outer_; }

private:
    Collector& current_;
    Collector outer_;
};

}  // namespace nerv::bind
