#include "io/message.h"

namespace nerv::io {

std::string quote(std::string_view raw) {
    constexpr std::size_t kLongest = 120;
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    std::string shown = "\"";
    for (const unsigned char c : raw.substr(0, kLongest)) {
        if (c < ' ' || c == 0x7F) {
            shown += {'\\', 'x', kDigits[c / 16], kDigits[c % 16]};
        } else {
            shown += static_cast<char>(c);
        }
    }
    return shown + (raw.size() > kLongest ? "...\"" : "\"");
}

}  // namespace nerv::io
