#include "bind/collector.h"

#include <algorithm>

#include "core/units.h"

namespace nerv::bind {
namespace {

constexpr Index kLeastGrowth = 128 * kMiB;

thread_local Index bytes_at_last_collection = 0;

void collect(void* state) {
    lua_gc(static_cast<lua_State*>(state), LUA_GCCOLLECT, 0);
    bytes_at_last_collection = allocated_bytes();
}

}  // namespace

// A full collection costs in proportion to Lua's heap, so a larger heap must wait for more garbage.
void collect_if_due(lua_State* L) {
    const Index now = allocated_bytes();
    bytes_at_last_collection = std::min(bytes_at_last_collection, now);
    const Index growth = now - bytes_at_last_collection;
    if (growth < std::max(kLeastGrowth, bytes_at_last_collection / 2)) return;
    if (growth >= 4 * kKiB * lua_gc(L, LUA_GCCOUNT, 0)) collect(L);
}

CollectorScope::CollectorScope(lua_State* L) : current_(thread_collector()), outer_(current_) {
    current_ = {collect, L};
}

}  // namespace nerv::bind
