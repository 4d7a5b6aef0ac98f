// Lua values to and from JSON.
#include "io/json.h"

#include <cmath>

#include "bind/options.h"
#include "bind/registry.h"
#include "io/message.h"

namespace nerv::bind {
namespace {

using io::Json;

void reserve_stack(lua_State* L) {
    if (lua_checkstack(L, 4) == 0) fail("Lua's stack is full");
}

class Encoder {
public:
    explicit Encoder(const Call& call) : call_(call), L(call.L) {}

    /// The value on top of the stack.
    Json encode() {
        switch (lua_type(L, -1)) {
            case LUA_TNIL: return nullptr;
            case LUA_TBOOLEAN: return lua_toboolean(L, -1) != 0;
            case LUA_TNUMBER: return encode_number(lua_tonumber(L, -1));
            case LUA_TSTRING: return encode_string(-1);
            case LUA_TTABLE: return encode_table();
            default: call_.reject(-1, place(), "a number, a string, a boolean or a table");
        }
    }

private:
    struct Level {
        const void* table;
        std::string step;
    };

    std::string place() const {
        std::string path = "the value";
        for (const Level& level : levels_) path += level.step;
        return path;
    }

    Json encode_number(double x) const {
        if (!std::isfinite(x)) call_.reject(-1, place(), "finite");
        const bool is_whole = std::trunc(x) == x && std::abs(x) <= 0x1p53 && (x != 0 || !std::signbit(x));
        return is_whole ? Json(static_cast<Index>(x)) : Json(x);
    }

    Json encode_string(int at) const {
        Json string = call_.bytes(at, "a string");
        io::within_place([&] { return place(); }, [&] { io::print_json(string); });
        return string;
    }

    Json encode_table() {
        const void* table = lua_topointer(L, -1);
        if (std::ranges::count(levels_, table, &Level::table) > 0) fail(place(), " is a table that holds itself");
        if (std::ssize(levels_) == io::kMaxJsonDepth) {
            fail("tables are nested more deeply than the limit of ", io::kMaxJsonDepth);
        }
        reserve_stack(L);
        const std::optional<Index> length = list_length();
        levels_.push_back({table});
        Json result = length ? encode_list(*length) : encode_map();
        levels_.pop_back();
        return result;
    }

    /// Nothing, if the keys are strings. An empty table counts as a list.
    std::optional<Index> list_length() const {
        const auto length = static_cast<double>(lua_objlen(L, -1));
        Index keys = 0;
        Index strings = 0;
        Index positions = 0;
        for (lua_pushnil(L); lua_next(L, -2) != 0; lua_pop(L, 1)) {
            const double number = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
            ++keys;
            if (lua_type(L, -2) == LUA_TSTRING) ++strings;
            if (number >= 1 && number <= length && std::trunc(number) == number) ++positions;
        }
        if (positions == keys && static_cast<double>(keys) == length) return keys;
        if (strings != keys) fail(place(), " must be a list without holes, or have only strings as keys");
        return std::nullopt;
    }

    Json encode_list(Index length) {
        Json list = Json::array();
        for (int k = 1; k <= length; ++k) {
            levels_.back().step = '[' + std::to_string(k) + ']';
            lua_rawgeti(L, -1, k);
            list.push_back(encode());
            lua_pop(L, 1);
        }
        return list;
    }

    Json encode_map() {
        Json map = Json::object();
        for (lua_pushnil(L); lua_next(L, -2) != 0; lua_pop(L, 1)) {
            levels_.back().step = '[' + io::quote(call_.bytes(-2, "a key")) + ']';
            const auto key = encode_string(-2).get<std::string>();
            map[key] = encode();
        }
        return map;
    }

    const Call& call_;
    lua_State* const L;
    std::vector<Level> levels_;
};

/// Builds the Lua value as the parser goes. A tree between the two would take twice as long for a vocabulary.
class Decoder final : public Json::json_sax_t {
public:
    /// `null_at` is where the stack holds what stands for null.
    Decoder(const Call& call, int null_at) : call_(call), null_at_(null_at) {}

    bool null() override {
        if (is_in_list() && lua_isnil(call_.L, null_at_)) fail("a Lua list cannot hold null; give the option null");
        lua_pushvalue(call_.L, null_at_);
        return store();
    }

    bool boolean(bool value) override { return store(value); }
    bool number_integer(std::int64_t value) override { return store(static_cast<double>(value)); }
    bool number_unsigned(std::uint64_t value) override { return store(static_cast<double>(value)); }
    bool number_float(double value, const std::string& /*text*/) override { return store(value); }
    bool string(std::string& value) override { return store(std::string_view(value)); }
    bool binary(binary_t& /*value*/) override { return false; }
    bool key(std::string& name) override { return call_.push(std::string_view(name)) > 0; }
    bool start_object(std::size_t /*size*/) override { return open(kNoList); }
    bool start_array(std::size_t /*size*/) override { return open(0); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override {
        io::fail_to_parse(error);
    }

private:
    static constexpr int kNoList = -1;

    bool is_in_list() const { return !lengths_.empty() && lengths_.back() != kNoList; }

    bool open(int length) {
        reserve_stack(call_.L);
        lua_newtable(call_.L);
        lengths_.push_back(length);
        return true;
    }

    bool close() {
        lengths_.pop_back();
        return store();
    }

    template <class T>
    bool store(T value) {
        call_.push(value);
        return store();
    }

    /// Moves the value on top of the stack into the table that is open, if one is.
    bool store() {
        if (is_in_list()) {
            lua_rawseti(call_.L, -2, ++lengths_.back());
        } else if (!lengths_.empty()) {
            lua_rawset(call_.L, -3);
        }
        return true;
    }

    const Call& call_;
    int null_at_;
    std::vector<int> lengths_;
};

int encode(Call& call) {
    call.require_at_most(1);
    lua_settop(call.L, 1);
    return call.push(io::print_json(Encoder(call).encode()));
}

int decode(Call& call) {
    call.require_at_most(2);
    const std::string_view json = call.bytes(1, "the text");
    if (!Options(call, 2, {"null"}).push("null")) lua_pushnil(call.L);
    io::require_parsable(json);
    Decoder decoder(call, lua_gettop(call.L));
    Json::sax_parse(json, &decoder);
    return 1;
}

const Bindings kRegistered([] { define("json", {{"encode", encode}, {"decode", decode}}); });

}  // namespace
}  // namespace nerv::bind
