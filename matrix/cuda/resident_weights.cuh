// A block's share of a layer's recurrent weights, held in registers as operands of the tensor cores.
//
// The share is all that flows into the gates of 32 units. It fits only at 16 bits a weight, so it is held as Half,
// which has the significand of tf32. A power of two brings the largest weight to the top of Half's range, and so only
// one below 2^-28 of that loses bits which tf32 would keep.
#pragma once

#include <cuda_fp16.h>

#include "cuda/launch.cuh"
#include "kernels/recurrent.h"

namespace nerv::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

__device__ inline unsigned pack_halves(float low, float high) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | (unsigned{pair.y} << 16);
}

/// The bits of |x|. They are ordered as magnitudes are, with NaN last.
__device__ inline unsigned magnitude_of(float x) { return __float_as_uint(x) & 0x7FFFFFFF; }

__device__ inline unsigned largest_in_warp(unsigned x) {
#if __CUDA_ARCH__ >= 800
    x = __reduce_max_sync(kWholeWarp, x);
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

/// The weights into the gates of the block's units, with zeros beyond the layer's own.
template <int kGates>
class WeightShare {
public:
    __device__ WeightShare(const kernels::Sweep& s, int direction)
        : first_(s.weights.row<float>(0) + direction * s.width() + blockIdx.x * kWarp),
          stride_(s.weights.stride),
          units_(static_cast<int>(s.units)),
          own_(units_ - static_cast<int>(blockIdx.x) * kWarp) {}

    __device__ float operator()(int from, int gate, int to) const {
        return from < units_ && gate < kGates && to < own_ ? __ldg(first_ + from * stride_ + gate * units_ + to) : 0;
    }

    /// The whole block must call this.
    __device__ HalfScale scale() const {
        __shared__ unsigned of_warps[kThreads / kWarp];
        const int warp = static_cast<int>(threadIdx.x / kWarp);
        const int lane = static_cast<int>(threadIdx.x % kWarp);
        unsigned largest = 0;
#pragma unroll 8
        for (int from = warp; from < units_; from += kThreads / kWarp) {
            for (int gate = 0; gate < kGates; ++gate) largest = max(largest, magnitude_of((*this)(from, gate, lane)));
        }
        of_warps[warp] = largest_in_warp(largest);
        __syncthreads();
        return HalfScale(largest_in_warp(of_warps[lane % (kThreads / kWarp)]));
    }

private:
    const float* first_;
    Index stride_;
    int units_, own_;
};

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

}  // namespace nerv::cuda
