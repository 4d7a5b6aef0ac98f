#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bind/call.h"

namespace nerv::bind {

/// An optional table of options. A key that is not among `keys` is an error.
class Options {
public:
    Options(const Call& call, int at, std::span<const std::string_view> keys);
    Options(const Call& call, int at, std::initializer_list<std::string_view> keys)
        : Options(call, at, std::span(keys)) {}

    std::optional<double> number(const char* key) const { return read(key, &Call::number); }
    std::optional<Index> integer(const char* key) const { return read(key, &Call::integer); }
    std::optional<bool> flag(const char* key) const { return read(key, &Call::flag); }
    std::optional<std::string> string(const char* key) const { return read(key, &Call::string); }
    std::optional<Matrix> matrix(const char* key) const { return read(key, &Call::matrix); }
    std::optional<std::vector<Index>> integers(const char* key) const { return read_list(key, &Call::integer); }
    std::optional<std::vector<std::string>> strings(const char* key) const { return read_list(key, &Call::string); }

    /// Pushes the option's value and returns true, if it is given.
    bool push(const char* key) const;

private:
    template <class T>
    std::optional<std::decay_t<T>> read(const char* key, T (Call::*as)(int, std::string_view) const) const {
        if (!push(key)) return std::nullopt;
        std::decay_t<T> value = (call_.*as)(-1, key);
        lua_pop(call_.L, 1);
        return value;
    }

    template <class T>
    std::optional<std::vector<T>> read_list(const char* key, T (Call::*as)(int, std::string_view) const) const {
        if (!push(key)) return std::nullopt;
        std::vector<T> values;
        const int length = call_.list_length(-1, key);
        for (int k = 1; k <= length; ++k) {
            lua_rawgeti(call_.L, -1, k);
            values.push_back((call_.*as)(-1, text("entry ", k, " of ", key)));
            lua_pop(call_.L, 1);
        }
        lua_pop(call_.L, 1);
        return values;
    }

    const Call& call_;
    int at_;
};

}  // namespace nerv::bind
