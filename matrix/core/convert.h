// Conversion of one element. Both devices compile this text, so they give the same bits.
#pragma once

#include <bit>
#include <limits>

#include "core/types.h"

namespace nerv {
namespace rounding {

NERV_SHARED float from_half(Half x) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(x.bits));
    return value;
#else
    const std::uint32_t magnitude = x.bits & 0x7FFFU;
    const std::uint32_t sign = (x.bits & 0x8000U) << 16;
    if (magnitude >= 0x7C00) return std::bit_cast<float>(sign | 0x7F800000U | (magnitude << 13));
    // Scaling moves the exponent's bias from 127 to 15, and normalizes subnormals on the way.
    return std::bit_cast<float>(sign | (magnitude << 13)) * 0x1p112F;
#endif
}

NERV_SHARED Half to_half(float x) {
    if (x != x) return {0x7E00};
#ifdef __CUDA_ARCH__
    std::uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
#else
    const std::uint32_t sign = (std::bit_cast<std::uint32_t>(x) >> 16) & 0x8000U;
    const std::uint32_t magnitude = std::bit_cast<std::uint32_t>(x) & 0x7FFFFFFFU;
    const auto size = std::bit_cast<float>(magnitude);
    std::uint32_t bits = 0x7C00;
    if (size < 0x1p-14F) {
        // Floats near 0.5 are as far apart as subnormal halves, so the addition does the rounding.
        bits = std::bit_cast<std::uint32_t>(size + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    } else if (size < 65520.0F) {
        bits = (magnitude - (112U << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    }
    return {static_cast<std::uint16_t>(sign | bits)};
#endif
}

NERV_SHARED BFloat16 to_bfloat16(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    return {static_cast<std::uint16_t>(x != x ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)};
}

// Rounding to odd remembers in the last bit that something was dropped. A second rounding, to a type at least two
// bits shorter, then gives what one direct rounding would.
NERV_SHARED float to_odd_float(float x) { return x; }

NERV_SHARED float to_odd_float(double x) {
    const auto nearest = static_cast<float>(x);
    if (nearest == x || x != x) return nearest;
    const bool overshot = x > 0 ? nearest > x : nearest < x;
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - (overshot ? 1 : 0)) | 1);
}

NERV_SHARED float to_odd_float(std::int64_t x) {
    constexpr std::int64_t kExact = std::int64_t{1} << 53;
    if (x > kExact || x < -kExact) x = (x & ~0x7FF) | ((x & 0x7FF) != 0 ? 0x800 : 0);
    return to_odd_float(static_cast<double>(x));
}

template <class To, class From>
NERV_SHARED To saturate(From x) {
    constexpr To kLow = std::numeric_limits<To>::min();
    constexpr To kHigh = std::numeric_limits<To>::max();
    if (x != x) return 0;
    if (x <= static_cast<From>(kLow)) return kLow;
    return x >= static_cast<From>(kHigh) ? kHigh : static_cast<To>(x);
}

}  // namespace rounding

/// The exact value of an element.
template <class T>
NERV_SHARED Compute<T> widen(T x) {
    if constexpr (std::is_same_v<T, Half>) {
        return rounding::from_half(x);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
        return std::bit_cast<float>(std::uint32_t{x.bits} << 16);
    } else if constexpr (std::is_same_v<T, Bool>) {
        return x.bits != 0 ? 1 : 0;
    } else {
        return x;
    }
}

/// To a floating type: one rounding, to nearest even, and any NaN becomes the plain quiet one.
/// To an integer: truncation and saturation, and NaN gives 0. To Bool: `x != 0`.
template <class To, class From>
NERV_SHARED To convert(From from) {
    if constexpr (std::is_same_v<To, From>) {
        return from;
    } else {
        const Compute<From> x = widen(from);
        if constexpr (std::is_same_v<To, Bool>) {
            return {x != 0};
        } else if constexpr (std::is_same_v<To, Half>) {
            return rounding::to_half(rounding::to_odd_float(x));
        } else if constexpr (std::is_same_v<To, BFloat16>) {
            return rounding::to_bfloat16(rounding::to_odd_float(x));
        } else if constexpr (std::is_integral_v<To>) {
            return rounding::saturate<To>(x);
        } else {
            return x != x ? std::numeric_limits<To>::quiet_NaN() : static_cast<To>(x);
        }
    }
}

/// Reads element `at` of an array whose type is known only at run time.
template <class To>
NERV_SHARED To load_as(const void* data, Type type, Index at) {
    switch (type) {
#define NERV_CASE(name, T) \
    case Type::name: return convert<To>(static_cast<const T*>(data)[at]);
        NERV_TYPES(NERV_CASE)
#undef NERV_CASE
    }
    return {};
}

/// Writes element `at` of an array whose type is known only at run time.
template <class From>
NERV_SHARED void store_as(void* data, Type type, Index at, From value) {
    switch (type) {
#define NERV_CASE(name, T) \
    case Type::name: static_cast<std::add_pointer_t<T>>(data)[at] = convert<T>(value); break;
        NERV_TYPES(NERV_CASE)
#undef NERV_CASE
    }
}

}  // namespace nerv
