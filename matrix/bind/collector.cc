#include "bind/collector.h"

#include <algorithm>

#include "bind/registry.h"
#include "core/mappings.h"
#include "core/units.h"

namespace nerv::bind {
namespace {

constexpr Index kLeastGrowth = 128 * kMiB;

thread_local Index bytes_at_last_collection = 0;
thread_local Index mapped_at_last_collection = 0;

void collect(void* state) {
    lua_gc(static_cast<lua_State*>(state), LUA_GCCOLLECT, 0);
    bytes_at_last_collection = allocated_bytes();
    mapped_at_last_collection = mapped_so_far();
}

constexpr const char* kCaches = "nerv.caches";

// Pushes the table whose weak keys are the caches.
void push_caches(lua_State* L) {
    if (luaL_newmetatable(L, kCaches) == 0) return;
    lua_newtable(L);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
}

// Tells whether any held something.
bool empty_caches(lua_State* L) {
    if (lua_checkstack(L, LUA_MINSTACK) == 0) return false;
    bool has_emptied = false;
    push_caches(L);
    for (lua_pushnil(L); lua_next(L, -2) != 0;) {
        lua_pop(L, 1);
        if (lua_objlen(L, -1) == 0) continue;
        has_emptied = true;
        lua_pushnil(L);
        lua_rawseti(L, -2, 1);
    }
    lua_pop(L, 1);
    return has_emptied;
}

// A value under a weak key outlives the key by one collection, so a dead network's buffers take several to go.
void collect_thoroughly(void* state) {
    constexpr int kMostRounds = 16;
    auto* L = static_cast<lua_State*>(state);
    const auto heap = [L] { return kKiB * lua_gc(L, LUA_GCCOUNT, 0) + lua_gc(L, LUA_GCCOUNTB, 0); };
    empty_caches(L);
    for (int round = 0; round < kMostRounds; ++round) {
        const Index before = heap();
        collect(L);
        if (heap() >= before) return;
    }
}

// A table whose first entry is dropped when memory runs out.
int new_cache(Call& call) {
    lua_newtable(call.L);
    push_caches(call.L);
    lua_pushvalue(call.L, -2);
    lua_pushboolean(call.L, 1);
    lua_rawset(call.L, -3);
    lua_pop(call.L, 1);
    return 1;
}

const Bindings kRegistered([] { define("engine", {{"new_cache", new_cache}}); });

}  // namespace

void drop_caches(lua_State* L) {
    if (empty_caches(L)) collect_thoroughly(L);
}

// A full collection costs in proportion to Lua's heap, so a larger heap must wait for more garbage.
void collect_if_due(lua_State* L) {
    const Index now = allocated_bytes();
    bytes_at_last_collection = std::min(bytes_at_last_collection, now);
    const Index growth = now - bytes_at_last_collection;
    // Fresh pages cost the host more than a collection that spares them, however much else is alive.
    const Index mapped = std::min(growth, mapped_so_far() - mapped_at_last_collection);
    if (growth < std::max(kLeastGrowth, bytes_at_last_collection / 2) && mapped < kLeastGrowth) return;
    const Index heap = kKiB * lua_gc(L, LUA_GCCOUNT, 0);
    if (mapped >= 32 * heap || growth >= std::max(4 * heap, bytes_at_last_collection / 2)) collect(L);
}

CollectorScope::CollectorScope(lua_State* L) : current_(thread_collector()), outer_(current_) {
    current_ = {collect_thoroughly, L};
}

}  // namespace nerv::bind
