#include "bind/collector.h"

#include <algorithm>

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

// A value under a weak key outlives the key by one collection, so a dead network's buffers take several to go.
void collect_thoroughly(void* state) {
    constexpr int kMostRounds = 16;
    auto* L = static_cast<lua_State*>(state);
    const auto heap = [L] { return kKiB * lua_gc(L, LUA_GCCOUNT, 0) + lua_gc(L, LUA_GCCOUNTB, 0); };
    for (int round = 0; round < kMostRounds; ++round) {
        const Index before = heap();
        collect(L);
        if (heap() >= before) return;
    }
}

}  // namespace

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
