#pragma once

#include <optional>

#include "bind/call.h"

namespace nerv::bind {

/// Operands that are too many to pass by place, and come in a table.
class Fields {
public:
    Fields(const Call& call, int at) : call_(call), at_(at) {
        if (!call.is(at, LUA_TTABLE)) call.reject(at, "the operands", "a table");
    }

    Matrix matrix(const char* key) const { return read(key, &Call::matrix); }
    Index integer(const char* key) const { return read(key, &Call::integer); }
    double number(const char* key) const { return read(key, &Call::number); }

    std::optional<Matrix> optional_matrix(const char* key) const {
        push(key);
        const bool is_absent = lua_isnil(call_.L, -1);
        lua_pop(call_.L, 1);
        return is_absent ? std::nullopt : std::optional(matrix(key));
    }

    bool is_true(const char* key) const {
        push(key);
        const bool value = lua_toboolean(call_.L, -1) != 0;
        lua_pop(call_.L, 1);
        return value;
    }

private:
    void push(const char* key) const {
        lua_pushstring(call_.L, key);
        lua_rawget(call_.L, at_);
    }

    template <class T>
    std::decay_t<T> read(const char* key, T (Call::*as)(int, std::string_view) const) const {
        push(key);
        std::decay_t<T> value = (call_.*as)(-1, key);
        lua_pop(call_.L, 1);
        return value;
    }

    const Call& call_;
    int at_;
};

}  // namespace nerv::bind
