// nlohmann-json with our errors and limits. It is slow to compile, so include this only where JSON is handled.
#pragma once

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "io/limits.h"

namespace nerv::io {

using Json = nlohmann::json;

/// The library's message, without its error code and without the bytes that it quotes.
inline std::string reason_of(const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    return std::string(reason.substr(0, reason.find("; last read")));
}

/// The parser itself takes any depth, at some fifty bytes of memory for each bracket.
inline void require_shallow_json(std::string_view json) {
    if (json.find('[') == std::string_view::npos && json.find('{', 1) == std::string_view::npos) return;
    Index depth = 0;
    bool in_string = false;
    for (std::size_t k = 0; k < json.size(); ++k) {
        const char c = json[k];
        if (c == '\\') ++k;
        if (c == '"') in_string = !in_string;
        if (in_string) continue;
        if (c == ']' || c == '}') --depth;
        if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
            fail("the JSON is nested more deeply than the limit of ", kMaxJsonDepth);
        }
    }
}

inline void require_parsable(std::string_view json) {
    require_shallow_json(json);
    // The parser would take it for the end of the text.
    if (json.find('\0') != std::string_view::npos) fail("not valid JSON: it holds a NUL byte");
}

[[noreturn]] inline void fail_to_parse(const Json::exception& error) { fail("not valid JSON: ", reason_of(error)); }

inline Json parse_json(std::string_view json) {
    require_parsable(json);
    try {
        return Json::parse(json);
    } catch (const Json::exception& error) {
        fail_to_parse(error);
    }
}

/// Compact, with the keys sorted.
inline std::string print_json(const Json& value) {
    try {
        return value.dump();
    } catch (const Json::exception& error) {
        fail("JSON can hold only UTF-8 text: ", reason_of(error));
    }
}

}  // namespace nerv::io
