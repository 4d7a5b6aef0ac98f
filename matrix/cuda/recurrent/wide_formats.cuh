// How a wide layer's factors are held and multiplied at each precision.
//
// A format turns `kValues` numbers into a word, of weights or of a vector, and leaves `kStamp` of the latter free for
// the mail. A fragment is mma's first operand. Of a tile's rows, lane 4 g + q has 2 g and 2 g + 1, and of a run's words
// 4 q and the next in its first fragment, and the two after those in its second. That is not mma's own order, but a sum
// does not mind, and a lane's part of a vector is then one wide load.
#pragma once

#include "cuda/recurrent/wide.cuh"

namespace nerv::cuda::wide {

/// A lane's words of a round: of each run, those of one of the first eight utterances, and of the eighth after it.
using Vectors = uint4[2 * kMostRuns];

/// One warp's part of a tile's sums, four rows at a time. The padding spreads accesses over the banks.
struct TileSums {
    float4 at[4][kUtterances + 1];
    float4 padding[2];
};

/// Shared memory holds each warp's sums, and then the resident panels. This counts loads, as their sizes do.
NERV_SHARED int sums_size(int tiles) { return kGroups * kGroupWarps * tiles * int{sizeof(TileSums) / sizeof(uint4)}; }

template <class Format>
struct TensorCores {
    /// Whether weights may come from global memory.
    static constexpr bool kStreams = true;
    static __device__ int slot_of(int lane) { return lane / 4; }
    static __device__ int word_of(int lane) { return lane % 4 * 4; }

    /// Calls `body` with the count as a constant, since a branch after each run would double a product's time.
    template <class Body>
    static __device__ __forceinline__ void with_runs(int runs, const Body& body) {
        static_assert(kFewestRuns == 5 && kMostRuns == 8);
        if (runs <= 6)
            return runs == 5 ? body(std::integral_constant<int, 5>()) : body(std::integral_constant<int, 6>());
        runs == 7 ? body(std::integral_constant<int, 7>()) : body(std::integral_constant<int, 8>());
    }

    /// `weights` are the warp's runs of a panel.
    template <class Runs>
    static __device__ __forceinline__ void multiply(TileSums& out, bool adds, const Vectors& vectors,
                                                    const uint4* weights, Runs /*runs*/, int lane) {
        float sums[2][2][4] = {};
#pragma unroll
        for (int k = 0; k < 2 * Runs::value; k += 2) {
            const uint4 first = weights[k * kWarp + lane];
            const uint4 second = weights[(k + 1) * kWarp + lane];
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                Format::mma(sums[0][half], first, vectors[k + half].x, vectors[k + half].y);
                Format::mma(sums[1][half], second, vectors[k + half].z, vectors[k + half].w);
            }
        }
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const auto sum = [&](int row) { return sums[0][k / 2][2 * row + k % 2] + sums[1][k / 2][2 * row + k % 2]; };
            float2& to = reinterpret_cast<float2*>(&out.at[lane / 8][k / 2 * 8 + lane % 4 * 2 + k % 2])[lane / 4 % 2];
            const float2 before = adds ? to : float2{};
            to = {before.x + sum(0), before.y + sum(1)};
        }
    }
};

/// A lane multiplies its own words by all the rows, and the quarters of the warp then trade.
struct OrdinaryCores {
    static constexpr bool kStreams = false;
    static __device__ int slot_of(int lane) { return lane % 8; }
    static __device__ int word_of(int lane) { return lane / 8 * 4; }

    template <class Body>
    static __device__ __forceinline__ void with_runs(int runs, const Body& body) {
        body(runs);
    }

    static __device__ __forceinline__ void multiply(TileSums& out, bool adds, const Vectors& vectors,
                                                    const uint4* weights, int runs, int lane) {
        float sums[2][16] = {};
#pragma unroll
        for (int k = 0; k < 2 * kMostRuns; k += 2) {
            if (k >= 2 * runs) break;
#pragma unroll
            for (int row = 0; row < 16; row += 2) {
                const uint4 first = weights[k * kWarp + 2 * row + lane / 8];
                const uint4 second = weights[(k + 1) * kWarp + 2 * row + lane / 8];
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    accumulate(sums[half][row], {first.x, first.z, second.x, second.z}, vectors[k + half]);
                    accumulate(sums[half][row + 1], {first.y, first.w, second.y, second.w}, vectors[k + half]);
                }
            }
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float* of = sums[half];
            const auto sum = [&](int k) {
                return trade(trade(of[k], of[k + 8], lane, 16), trade(of[k + 4], of[k + 12], lane, 16), lane, 8);
            };
            float4& to = out.at[lane / 8][8 * half + lane % 8];
            const float4 before = adds ? to : float4{};
            to = {before.x + sum(0), before.y + sum(1), before.z + sum(2), before.w + sum(3)};
        }
    }

private:
    static __device__ void accumulate(float& sum, const uint4& a, const uint4& b) {
        sum = fmaf(__uint_as_float(a.x), __uint_as_float(b.x), sum);
        sum = fmaf(__uint_as_float(a.y), __uint_as_float(b.y), sum);
        sum = fmaf(__uint_as_float(a.z), __uint_as_float(b.z), sum);
        sum = fmaf(__uint_as_float(a.w), __uint_as_float(b.w), sum);
    }
};

#if __CUDA_ARCH__ >= 800
#define NERV_MMA(shape, type)                                   \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type \
        ".f32 "                                                 \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])        \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1))
#else
#define NERV_MMA(shape, type) static_cast<void>(c), static_cast<void>(a), static_cast<void>(b0), static_cast<void>(b1)
#endif

/// The stamp takes the last bit, as one more rounding would.
struct Fp32 {
    using Factor = float;
    using Cores = OrdinaryCores;
    static constexpr int kValues = 1;
    static constexpr unsigned kStamp = 1;

    static __device__ unsigned weight_word(const float* values) { return __float_as_uint(*values); }
    static __device__ unsigned vector_word(const float* values) { return weight_word(values); }
};

struct Tf32 {
    using Factor = float;
    using Cores = TensorCores<Tf32>;
    static constexpr int kValues = 1;
    static constexpr unsigned kStamp = 1;

    /// Tensor cores would cut the last 13 bits off, not round them.
    static __device__ unsigned weight_word(const float* values) {
        return is_nan(*values) ? 0x7FFFE000 : __float_as_uint(*values) + 0x1000;
    }
    static __device__ unsigned vector_word(const float* values) { return weight_word(values); }
    static __device__ void mma(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) { NERV_MMA("m16n8k8", "tf32"); }
};

/// Vectors are scaled down and weights up, which frees the top bit of an exponent and costs no significant one.
struct Bf16 {
    using Factor = __nv_bfloat16;
    using Cores = TensorCores<Bf16>;
    static constexpr int kValues = 2;
    static constexpr unsigned kStamp = 1U << 14;

    static __device__ unsigned weight_word(const float* values) { return pair(values, 0x1p63F); }
    static __device__ unsigned vector_word(const float* values) {
        const unsigned word = pair(values, 0x1p-63F);
        // What is still too large becomes NaN, which spoils every sum from either half of the word.
        return (word & kStamp) != 0 ? 0x7FFF0000 : word;
    }
    static __device__ void mma(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
        NERV_MMA("m16n8k16", "bf16");
    }

private:
    static __device__ unsigned pair(const float* values, float scale) {
        const __nv_bfloat162_raw both = __floats2bfloat162_rn(values[0] * scale, values[1] * scale);
        return both.x | (unsigned{both.y} << 16);
    }
};

#undef NERV_MMA

}  // namespace nerv::cuda::wide
