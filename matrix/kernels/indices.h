#pragma once

#include "core/error.h"
#include "core/view.h"

namespace nerv::kernels {

/// Row numbers or class labels of any element type. The host checks them all before it writes anything. The GPU
/// skips a bad one and reports it, under the name `op`, at the next wait.
struct Indices {
    const void* data = nullptr;
    Index count = 0;
    Index step = 0;
    Type type = Type::Int;
    Index limit = 0;
    const char* op = "";

    NERV_SHARED double value(Index place) const { return load_as<double>(data, type, place * step); }

    /// The index at `place`, or -1 if it is not a whole number in [0, limit).
    NERV_SHARED Index operator[](Index place) const {
        const double x = value(place);
        const Index whole = x >= 0 && x < static_cast<double>(limit) ? static_cast<Index>(x) : -1;
        return static_cast<double>(whole) == x ? whole : -1;
    }
};

inline std::string describe_bad_index(double value, Index place, Index limit) {
    return text("index ", value, " (at position ", place, ") is not a whole number in [0, ", limit, ")");
}

/// For indices in host memory.
inline void require_valid(const Indices& indices) {
    for (Index place = 0; place < indices.count; ++place) {
        if (indices[place] < 0) fail(describe_bad_index(indices.value(place), place, indices.limit));
    }
}

}  // namespace nerv::kernels
