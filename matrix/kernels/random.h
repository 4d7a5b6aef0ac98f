// Counter-based random numbers (Philox 4x32-10; Salmon et al., 2011). An element's value depends only on the seed,
// the draw and its place, so it is the same on either device and with any number of threads.
#pragma once

#include <cmath>

#include "core/view.h"

namespace nerv::kernels {

/// One call's share of the random stream.
struct Draw {
    std::uint64_t seed;
    std::uint64_t number;
    /// In a captured graph: the seed and the first draw's number, in GPU memory that each replay sets.
    const std::uint64_t* origin = nullptr;

    struct Words {
        std::uint64_t low, high;
    };

    NERV_SHARED Words words(Index place) const {
        const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
        std::uint64_t whole_key = seed;
        std::uint64_t draw = number;
#ifdef __CUDA_ARCH__
        if (origin != nullptr) {
            whole_key = origin[0];
            draw += origin[1];
        }
#endif
        std::uint32_t counter[4] = {low(place), low(place >> 32), low(draw), low(draw >> 32)};
        std::uint32_t key[2] = {low(whole_key), low(whole_key >> 32)};
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
        for (int round = 0; round < 10; ++round) {
            const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0];
            const std::uint64_t second = std::uint64_t{0xCD9E8D57} * counter[2];
            counter[0] = low(second >> 32) ^ counter[1] ^ key[0];
            counter[1] = low(second);
            counter[2] = low(first >> 32) ^ counter[3] ^ key[1];
            counter[3] = low(first);
            key[0] += 0x9E3779B9;
            key[1] += 0xBB67AE85;
        }
        return {counter[0] | (std::uint64_t{counter[1]} << 32), counter[2] | (std::uint64_t{counter[3]} << 32)};
    }
};

/// The top 52 bits as a number in [0, 1).
NERV_SHARED double unit_interval(std::uint64_t word) {
    return std::bit_cast<double>((word >> 12) | std::bit_cast<std::uint64_t>(1.0)) - 1;
}

/// Fills a floating matrix with `offset + scale * x`, where x is uniform in [0, 1) or standard normal.
struct Random {
    enum Distribution : std::uint8_t { uniform, normal };

    Distribution distribution;
    View out;
    Draw draw;
    double offset, scale;
    double least, most;  ///< for uniform: the first and last values of `out`'s type that lie in the range

    NERV_SHARED double uniform_at(Index place) const {
        // An explicit fma, so that no compiler's choice of contraction can make the devices differ.
        const double x = ::fma(scale, unit_interval(draw.words(place).low), offset);
        const double raised = x < least ? least : x;
        return raised > most ? most : raised;
    }
};

}  // namespace nerv::kernels
