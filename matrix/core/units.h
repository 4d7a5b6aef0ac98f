#pragma once

#include <cmath>
#include <ostream>

#include "core/types.h"

namespace nerv {

inline constexpr Index kKiB = 1024;
inline constexpr Index kMiB = 1024 * kKiB;
inline constexpr Index kGiB = 1024 * kMiB;

/// Prints as "200 MiB" or "1.5 GiB".
struct Bytes {
    Index count;
};

inline std::ostream& operator<<(std::ostream& out, Bytes bytes) {
    auto amount = static_cast<double>(bytes.count);
    for (const char* unit : {" bytes", " KiB", " MiB", " GiB"}) {
        if (amount < 1024) return out << std::round(amount * 10) / 10 << unit;
        amount /= 1024;
    }
    return out << std::round(amount * 10) / 10 << " TiB";
}

}  // namespace nerv
