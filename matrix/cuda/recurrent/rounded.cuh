// A block's products at "tf32" and "bf16", on the tensor cores.
//
// Its weights fit the registers only at 16 bits each, so they are held as Half, which has the significand of tf32. A
// power of two brings the largest to the top of Half's range, and so only one below 2^-28 of that loses bits which tf32
// would keep.
#pragma once

#include <cuda_fp16.h>

#include "cuda/recurrent/team.cuh"

namespace nerv::cuda::team {

__device__ inline unsigned pack_halves(float low, float high) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | (unsigned{pair.y} << 16);
}

/// The bits of |x|. They are ordered as magnitudes are, with NaN last.
__device__ inline unsigned magnitude_of(float x) { return __float_as_uint(x) & 0x7FFFFFFF; }

__device__ inline unsigned largest_in_warp(unsigned x) {
#if __CUDA_ARCH__ >= 800
    x = __reduce_max_sync(kAllLanes, x);
#endif
    return x;
}

/// The power of two that takes a magnitude into [2^14, 2^15), and its inverse.
struct HalfScale {
    float up, down;

    __device__ explicit HalfScale(unsigned magnitude) {
        const unsigned exponent = max(magnitude >> 23, 15U);
        up = __uint_as_float((127 + 127 + 14 - exponent) << 23);
        down = __uint_as_float((exponent - 14) << 23);
    }
};

/// The whole block must call this.
template <int kGates>
__device__ HalfScale scale_of(const WeightShare<kGates>& share, const Member& me) {
    __shared__ unsigned of_warps[kWarps];
    unsigned largest = 0;
#pragma unroll 8
    for (int from = me.warp; from < me.members * kWarp; from += kWarps) {
        for (int gate = 0; gate < kGates; ++gate) largest = max(largest, magnitude_of(share(from, gate, me.lane)));
    }
    of_warps[me.warp] = largest_in_warp(largest);
    __syncthreads();
    return HalfScale(largest_in_warp(of_warps[me.lane % kWarps]));
}

/// A warp's matrix of 16 kTiles rows and 32 kRuns columns, which multiplies 8 vectors at a time.
///
/// Lane 4 g + q holds rows g and g + 8 of each tile, and of each run of 32 columns those from 8 q to 8 q + 7. That is
/// not the order of mma's own columns, but a sum does not mind, and a lane's part of a vector is then one wide load.
template <int kTiles, int kRuns>
class ResidentMatrix {
public:
    /// `element(tile, half, column)` is the value in this lane's row of the tile's upper or lower half.
    template <class Element>
    __device__ __forceinline__ explicit ResidentMatrix(const Element& element) {
        const int first = static_cast<int>(threadIdx.x % 4) * 8;
        // Unrolled in full, these loads would claim registers that the time loop needs.
        unsigned staged[kTiles * kPairs];
#pragma unroll 8
        for (int place = 0; place < kTiles * kPairs; ++place) {
            const int tile = place / kPairs;
            const int k = place % kPairs;
            const int column = k / 8 * 32 + first + k % 8 / 2 * 2;
            staged[place] = pack_halves(element(tile, k % 2, column), element(tile, k % 2, column + 1));
        }
#pragma unroll
        for (int place = 0; place < kTiles * kPairs; ++place) pairs_[place / kPairs][place % kPairs] = staged[place];
    }

    /// `runs` are this lane's columns of vector g. It gets, of each tile, sums[2 half + k] for vector 2 q + k.
    __device__ __forceinline__ void multiply(float (&sums)[kTiles][4], const uint4 (&runs)[kRuns]) const {
#pragma unroll
        for (int step = 0; step < 2 * kRuns; ++step) {
            const uint4& run = runs[step / 2];
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                accumulate(sums[tile], pairs_[tile] + 4 * step, step % 2 == 0 ? run.x : run.z,
                           step % 2 == 0 ? run.y : run.w);
            }
        }
    }

private:
    static __device__ __forceinline__ void accumulate([[maybe_unused]] float (&c)[4],
                                                      [[maybe_unused]] const unsigned* a, [[maybe_unused]] unsigned b0,
                                                      [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
    }

    static constexpr int kPairs = 8 * kRuns;
    unsigned pairs_[kTiles][kPairs];
};

/// A box holds Half hidden values by block, utterance and unit. They lie within [-1, 1], which leaves the top bit of
/// the exponent free for the stamp.
template <int kGates>
class RoundedForward {
public:
    static constexpr int kWords = kThreads / 2;
    static Index shared_bytes(Index /*members*/) { return 0; }

    __device__ __forceinline__ RoundedForward(const WeightShare<kGates>& share, const Member& me, const Mail& mail)
        : scale_(scale_of(share, me)),
          weights_([&](int tile, int half, int column) {
              const int to = tile / kGates * 16 + half * 8 + me.lane / 4;
              return scale_.up * share(2 * kWarp * me.warp + column, tile % kGates, to);
          }),
          outbox_(mail, blockIdx.x * kWords + threadIdx.x / 2),
          inbox_(mail, 2 * me.warp * kWords + 4 * me.lane) {}

    __device__ float scale() const { return scale_.down; }

    __device__ void send(int step, float hidden) const {
        const unsigned word = pack_halves(hidden, __shfl_down_sync(kAllLanes, hidden, 1));
        // A NaN spoils every sum from either half of the word, so it moves out of the stamp's way.
        if (threadIdx.x % 2 == 0) outbox_.send(step, (word & kStamp) != 0 ? 0x7FFF0000 : word);
    }

    __device__ __forceinline__ void multiply(GateSums& out, int step, const Member& me) const {
        uint4 runs[2];
        inbox_.receive(runs, step, kWords, me.members - 2 * me.warp);
        float sums[2 * kGates][4] = {};
        weights_.multiply(sums, runs);
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const auto sum = [&](int g) { return g < kGates ? sums[k / 4 * kGates + g % kGates][k % 4] : 0; };
            out[me.lane % 4 * 2 + k % 2][k / 2 * 8 + me.lane / 4] = {sum(0), sum(1), sum(2), sum(3)};
        }
    }

private:
    static constexpr unsigned kStamp = 1U << 14;

    HalfScale scale_;
    ResidentMatrix<2 * kGates, 2> weights_;
    Pigeonhole<kStamp> outbox_, inbox_;
};

/// The block's errors are scaled into Half utterance by utterance. Each warp multiplies them all, for two readers.
template <int kGates>
class RoundedBackward {
public:
    static Index shared_bytes(Index /*members*/) { return 0; }

    __device__ __forceinline__ RoundedBackward(const WeightShare<kGates>& share, const Member& me, const Mail& mail)
        : scale_(scale_of(share, me)),
          weights_([&](int tile, int half, int column) {
              const int from = (2 * me.warp + tile / 2) * kWarp + tile % 2 * 16 + half * 8 + me.lane / 4;
              return scale_.up * share(from, column % 4, column / 4);
          }),
          outbox_(mail, error_place(2 * me.warp, me.lane % 4 * 2, me.lane / 4)) {}

    /// The whole block must call this.
    __device__ __forceinline__ void send(int turn, const float4& errors, const Member& me) const {
        // Two of each, so that one barrier a step is enough. The padding spreads a wide load over all the banks.
        __shared__ __align__(16) uint2 gate_errors[2][kUtterances][kWarp + 8];
        __shared__ float scales[2][kUtterances];
        const HalfScale own(largest_in_warp(max(max(magnitude_of(errors.x), magnitude_of(errors.y)),
                                                max(magnitude_of(errors.z), magnitude_of(errors.w)))));
        gate_errors[turn & 1][me.warp][me.lane] = {pack_halves(own.up * errors.x, own.up * errors.y),
                                                   pack_halves(own.up * errors.z, own.up * errors.w)};
        if (me.lane == 0) scales[turn & 1][me.warp] = own.down * scale_.down;
        __syncthreads();

        uint4 runs[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            runs[k] = reinterpret_cast<const uint4*>(gate_errors[turn & 1][me.lane / 4])[4 * k + me.lane % 4];
        }
        const float downs[2] = {scales[turn & 1][me.lane % 4 * 2], scales[turn & 1][me.lane % 4 * 2 + 1]};
        float sums[4][4] = {};
        weights_.multiply(sums, runs);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const auto word = [&](int j) {
                return __float_as_uint(downs[k % 2] * sums[k / 2 * 2 + j / 2][j % 2 * 2 + k % 2]);
            };
            if (2 * me.warp + k / 2 >= me.members) break;
            outbox_.send(turn, k / 2 * kErrorWords + k % 2 * kWarp, {word(0), word(1), word(2), word(3)});
        }
    }

private:
    HalfScale scale_;
    ResidentMatrix<4, 4> weights_;
    ErrorBox outbox_;
};

}  // namespace nerv::cuda::team
