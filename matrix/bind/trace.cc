#include "bind/trace.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "bind/userdata.h"

namespace nerv::bind {
namespace {

// LuaJIT's type code for the FFI's objects, which a traced number is one of.
constexpr int kCdata = 10;

constexpr std::string_view kAskOnly[] = {"nrow",     "ncol",  "stride", "dim",   "is_matrix",
                                         "is_freed", "watch", "place",  "unset", "learned"};
constexpr std::string_view kViews[] = {"rows", "cols"};

struct Tracing {
    bool on = false;
    /// The memory of matrices that a trace has taken in, and will read only later.
    std::unordered_set<const Block*> watched;
};

thread_local Tracing tracing;

struct Corner {
    Index row, col;
};

std::optional<Corner> place_within(const Matrix& part, const Matrix& whole) {
    if (whole.freed() || part.block() != whole.block() || part.type() != whole.type() || whole.empty()) return {};
    const auto address = [](const Matrix& m) { return static_cast<const std::byte*>(m.unordered_view().data); };
    const Index offset = (address(part) - address(whole)) / size_of(part.type());
    const Corner corner{offset / whole.stride(), offset % whole.stride()};
    const bool fits = offset >= 0 && (part.nrow() == 1 || part.stride() == whole.stride()) &&
                      corner.row + part.nrow() <= whole.nrow() && corner.col + part.ncol() <= whole.ncol();
    return fits ? std::optional(corner) : std::nullopt;
}

// Pushes the learned matrix that the value is, or is a view of, if there is one.
std::optional<Corner> push_learned(lua_State* L, int at) {
    const MatrixBox* box = box_at<MatrixBox>(L, at);
    if (box == nullptr || !box->matrix) return {};
    luaL_checkstack(L, 3, nullptr);
    lua_getfield(L, kModuleState, "learned matrices");
    lua_pushvalue(L, at);
    lua_rawget(L, -2);
    const bool is_whole = !lua_isnil(L, -1);
    lua_pop(L, 1);
    if (is_whole) return lua_pop(L, 1), lua_pushvalue(L, at), Corner{};
    const Matrix& part = *box->matrix;
    if (part.sharers() == 1 || part.freed() || part.empty()) return lua_pop(L, 1), std::nullopt;
    for (lua_pushnil(L); lua_next(L, -2) != 0;) {
        lua_pop(L, 1);
        const MatrixBox* whole = box_at<MatrixBox>(L, lua_gettop(L));
        const auto corner = whole != nullptr && whole->matrix ? place_within(part, *whole->matrix) : std::nullopt;
        if (corner) return lua_remove(L, -2), corner;
    }
    return lua_pop(L, 1), std::nullopt;
}

bool is_learned(lua_State* L, int at) {
    const bool found = push_learned(L, at).has_value();
    if (found) lua_pop(L, 1);
    return found;
}

// whole, row, col, is_row = learned(value), or nothing
int learned(Call& call) {
    const std::optional<Corner> corner = tracing.on ? push_learned(call.L, 1) : std::nullopt;
    if (!corner) return 0;
    call.push(corner->row);
    call.push(corner->col);
    return 3 + call.push(call.is_row(1));
}

// A traced value, a matrix that stands for one, or a plain list with either in it.
bool holds_traced(lua_State* L, int at, bool looks_inside = true) {
    if (lua_type(L, at) == LUA_TUSERDATA) return is_learned(L, at);
    if (lua_type(L, at) != LUA_TTABLE) return lua_type(L, at) == kCdata;
    if (luaL_getmetafield(L, at, "__traced") != 0) return lua_pop(L, 1), true;
    bool found = false;
    for (int k = 1; looks_inside && !found && std::cmp_less_equal(k, lua_objlen(L, at)); ++k) {
        lua_rawgeti(L, at, k);
        found = holds_traced(L, lua_gettop(L), false);
        lua_pop(L, 1);
    }
    return found;
}

double name_of(const Block* block) { return static_cast<double>(reinterpret_cast<std::uintptr_t>(block)); }

// The op may write there, so the tracer first gets the chance to keep a copy.
void report_if_watched(const Call& call, int at) {
    const Matrix* m = call.find_matrix(at);
    if (m == nullptr || m->freed() || tracing.watched.erase(m->block().get()) == 0) return;
    lua_getfield(call.L, kModuleState, "tracer's alarm");
    call.push(name_of(m->block().get()));
    lua_call(call.L, 1, 0);
}

// set_tracer(take, alarm). take(name, ...) returns true and the call's results, or false to leave the call alone.
// alarm(memory) hears that an op is about to use watched memory.
int set_tracer(Call& call) {
    lua_settop(call.L, 2);
    lua_setfield(call.L, kModuleState, "tracer's alarm");
    lua_setfield(call.L, kModuleState, "tracer");
    return 0;
}

// set_on(learned): the keys of this table are the matrices that stand for traced values. Without it, tracing stops.
int set_on(Call& call) {
    lua_settop(call.L, 1);
    const bool on = lua_istable(call.L, 1);
    lua_setfield(call.L, kModuleState, "learned matrices");
    if (std::exchange(tracing.on, on) != on) tracing_threads += on ? 1 : -1;
    return 0;
}

// Returns the number that the alarm will give for this matrix's memory, or nothing if its address is abroad, so that
// writes cannot be seen.
int watch(Call& call) {
    Block* block = call.self().block().get();
    if (const Index version = block->version(); version != block->version()) return 0;
    tracing.watched.insert(block);
    return call.push(name_of(block));
}

const Bindings kRegistered([] {
    define("trace", {{"set_tracer", set_tracer},
                     {"set_on", set_on},
                     {"learned", learned},
                     {"watch", watch},
                     {"forget", [](Call&) {
                          tracing.watched.clear();
                          return 0;
                      }}});
});

}  // namespace

std::optional<int> offer_to_tracer(const Binding& binding, const Call& call) {
    if (!tracing.on || std::ranges::count(kAskOnly, binding.name) > 0) return std::nullopt;
    lua_State* L = call.L;
    bool is_traced = false;
    for (int at = 1; at <= call.count() && !is_traced; ++at) is_traced = holds_traced(L, at);
    if (is_traced) {
        luaL_checkstack(L, call.count() + 2, nullptr);
        lua_getfield(L, kModuleState, "tracer");
        call.push(binding.name);
        for (int at = 1; at <= call.count(); ++at) lua_pushvalue(L, at);
        lua_call(L, call.count() + 1, LUA_MULTRET);
        if (lua_toboolean(L, call.count() + 1) != 0) return lua_gettop(L) - call.count() - 1;
        lua_settop(L, call.count());
    }
    if (std::ranges::count(kViews, binding.name) > 0) return std::nullopt;
    for (int at = 1; at <= call.count() && !tracing.watched.empty(); ++at) report_if_watched(call, at);
    return std::nullopt;
}

}  // namespace nerv::bind
