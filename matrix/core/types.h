#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define NERV_SHARED __host__ __device__ __forceinline__
#else
#define NERV_SHARED inline __attribute__((always_inline))
#endif

namespace nerv {

using Index = std::int64_t;

// These hold bits only; core/convert.h gives them values.
struct Bool {
    std::uint8_t bits;
};
struct Half {
    std::uint16_t bits;
};
struct BFloat16 {
    std::uint16_t bits;
};

/// Every element type, as X(name, C++ type).
#define NERV_TYPES(X)      \
    X(Bool, Bool)          \
    X(Byte, std::uint8_t)  \
    X(Char, std::int8_t)   \
    X(Short, std::int16_t) \
    X(Int, std::int32_t)   \
    X(Long, std::int64_t)  \
    X(Half, Half)          \
    X(BFloat16, BFloat16)  \
    X(Float, float)        \
    X(Double, double)

enum class Type : std::uint8_t {
#define NERV_ENUMERATOR(name, T) name,
    NERV_TYPES(NERV_ENUMERATOR)
#undef NERV_ENUMERATOR
};

inline constexpr Type kTypes[] = {
#define NERV_ENUMERATOR(name, T) Type::name,
    NERV_TYPES(NERV_ENUMERATOR)
#undef NERV_ENUMERATOR
};

template <class T>
inline constexpr bool kIsFloating =
    std::is_floating_point_v<T> || std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// The type that arithmetic on T is done in. It holds every T exactly.
template <class T>
using Compute = std::conditional_t<std::is_same_v<T, double>, double,  //
                                   std::conditional_t<kIsFloating<T>, float, std::int64_t>>;

/// The type that sums of T are kept in.
template <class T>
using Wide = std::conditional_t<kIsFloating<T>, double, std::int64_t>;

template <class T>
constexpr Type type_of() {
#define NERV_MATCH(name, U) \
    if constexpr (std::is_same_v<T, U>) return Type::name;
    NERV_TYPES(NERV_MATCH)
#undef NERV_MATCH
}

/// Calls `body<T>()` with the C++ type that `type` names: `with_type(type, [&]<class T>() { ... })`.
template <class Body>
constexpr decltype(auto) with_type(Type type, Body&& body) {
    switch (type) {
#define NERV_CASE(name, T) \
    case Type::name: return body.template operator()<T>();
        NERV_TYPES(NERV_CASE)
#undef NERV_CASE
    }
    __builtin_unreachable();
}

constexpr Index size_of(Type type) {
    return with_type(type, []<class T>() { return Index{sizeof(T)}; });
}

constexpr bool is_floating(Type type) {
    return with_type(type, []<class T>() { return kIsFloating<T>; });
}

constexpr const char* name_of(Type type) {
#define NERV_NAME(name, T) #name,
    constexpr const char* kNames[] = {NERV_TYPES(NERV_NAME)};
#undef NERV_NAME
    return kNames[static_cast<int>(type)];
}

/// As with_type, for a type that the caller has checked to be floating.
template <class Body>
void with_floating(Type type, Body&& body) {
    with_type(type, [&]<class T>() {
        if constexpr (kIsFloating<T>) body.template operator()<T>();
    });
}

/// Calls `body<C>()` with the type that `type` computes in.
template <class Body>
void with_compute(Type type, Body&& body) {
    with_type(type, [&]<class T>() { body.template operator()<Compute<T>>(); });
}

/// Calls `body<Bits>()` with an unsigned type of the same size, for kernels that only move elements.
template <class Body>
void with_bits(Type type, Body&& body) {
    switch (size_of(type)) {
        case 1: return body.template operator()<std::uint8_t>();
        case 2: return body.template operator()<std::uint16_t>();
        case 4: return body.template operator()<std::uint32_t>();
        default: return body.template operator()<std::uint64_t>();
    }
}

NERV_SHARED constexpr Index ceil_div(Index count, Index unit) { return (count + unit - 1) / unit; }
NERV_SHARED constexpr Index round_up(Index count, Index unit) { return ceil_div(count, unit) * unit; }

/// a + b. A sum of 64-bit integers wraps, as it does in SIMD lanes.
template <class W>
NERV_SHARED W wrapping_add(W a, W b) {
    using Ring = std::conditional_t<std::is_integral_v<W>, std::uint64_t, W>;
    return static_cast<W>(static_cast<Ring>(a) + static_cast<Ring>(b));
}

}  // namespace nerv
