// Preparing and comparing transcripts.
#include <utf8proc.h>
#include <zlib.h>

#include "bind/registry.h"
#include "decode/edits.h"
#include "tokens/unicode.h"

namespace nerv::bind {
namespace {

std::vector<std::int32_t> numbers_at(const Call& call, int at) {
    std::vector<std::int32_t> numbers(call.list_length(at, "the words"));
    for (int k = 0; k < std::ssize(numbers); ++k) {
        lua_rawgeti(call.L, at, k + 1);
        numbers[k] = static_cast<std::int32_t>(call.integer(-1, "a word"));
        lua_pop(call.L, 1);
    }
    return numbers;
}

// (reference, hypothesis), with a number for each word
int edits(Call& call) { return call.push(decode::edits(numbers_at(call, 1), numbers_at(call, 2))); }

template <auto* kChange, auto... kSettings>
int changed(Call& call) {
    return call.push(kChange(call.bytes(1, "the text"), kSettings...));
}

char kind_of(utf8proc_int32_t code) {
    constexpr utf8proc_int32_t kNextLine = 0x85;
    if (code == ' ') return ' ';
    const char category = *utf8proc_category_string(code);
    if (category == 'Z' || (code >= '\t' && code <= '\r') || code == kNextLine) return 'S';
    return category == 'L' || category == 'N' ? category : 'O';
}

// For each byte, what its character is: L a letter, N a number, a space itself, S other white space, O anything else.
// A byte that is part of no character gives a question mark.
int kinds(Call& call) {
    const std::string_view text = call.bytes(1, "the text");
    std::string found;
    while (found.size() < text.size()) {
        const std::string_view rest = text.substr(found.size());
        utf8proc_int32_t code = 0;
        const auto size =
            utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()), std::ssize(rest), &code);
        found += size > 0 ? std::string(size, kind_of(code)) : "?";
    }
    return call.push(found);
}

// A text that repeats itself shrinks much.
int compressed_size(Call& call) {
    const std::string_view text = call.bytes(1, "the text");
    uLongf size = compressBound(text.size());
    std::vector<Bytef> room(size);
    if (compress(room.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) != Z_OK)
        throw std::bad_alloc();
    return call.push(static_cast<Index>(size));
}

const Bindings kRegistered([] {
    using tokens::Case;
    define("words", {{"edits", edits},
                     {"kinds", kinds},
                     {"compressed_size", compressed_size},
                     {"normalized", changed<tokens::normalized>},
                     {"lower", changed<tokens::in_case, Case::lower>},
                     {"upper", changed<tokens::in_case, Case::upper>},
                     {"folded", changed<tokens::in_case, Case::folded>},
                     {"without_punctuation", changed<tokens::without_punctuation>}});
});

}  // namespace
}  // namespace nerv::bind
