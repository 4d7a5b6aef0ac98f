// What the source of a chain is written in. Only NVRTC compiles this, and it has no standard library.
//
// A thread holds a pack of columns of one row. Blocks go down the rows along x, and across the columns along y.
#pragma once

namespace std {
using int32_t = int;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
}  // namespace std

namespace nerv {
using Index = long long;
}

#define NERV_SHARED __device__ __forceinline__

#include "cuda/math.cuh"
#include "jit/arguments.h"

namespace nerv::cuda {

#include "kernels/elementwise_formulas.h"

/// A quarter of the instructions of the formula's own. Its error is that of rounding `a` once more.
template <>
NERV_FORMULA float Sigmoid::apply<float>(float a) {
    float y = a * -1.44269504F;
    asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "+f"(y));
    return y;
}

struct BFloat16 {
    unsigned short bits;
};

NERV_FORMULA float widen(BFloat16 x) { return __uint_as_float(static_cast<unsigned>(x.bits) << 16); }
NERV_FORMULA float widen(float x) { return x; }
NERV_FORMULA double widen(double x) { return x; }

template <class T, class C>
NERV_FORMULA void narrow(T& to, C x) {
    to = static_cast<T>(x);
}

NERV_FORMULA void narrow(BFloat16& to, float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
    const unsigned bits = __float_as_uint(x);
    to.bits = x != x ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
#endif
}

/// Elements as they lie in memory.
template <class T, int kSize>
union Pack {
    static constexpr int kUnits = sizeof(T) * kSize / 16;
    // Such elements are quicker to convert by the word that holds two.
    static constexpr bool kInPairs = sizeof(T) == 2 && kSize % 2 == 0;

    T at[kSize];
    unsigned pairs[(kSize + 1) / 2];
    uint4 units[kUnits > 0 ? kUnits : 1];
    uint2 half_unit;

    NERV_FORMULA auto widened(int e) const {
        if constexpr (kInPairs) {
            return __uint_as_float(e % 2 == 0 ? pairs[e / 2] << 16 : pairs[e / 2] & 0xFFFF0000);
        } else {
            return widen(at[e]);
        }
    }

    template <class C>
    NERV_FORMULA void round_from(const C (&values)[kSize]) {
#pragma unroll
        for (int e = 0; e < kSize; ++e) {
            if constexpr (kInPairs && __CUDA_ARCH__ >= 800) {
                if (e % 2 == 1)
                    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[e / 2]) : "f"(values[e]), "f"(values[e - 1]));
            } else {
                narrow(at[e], values[e]);
            }
        }
    }

    /// With `kWhole`, all the elements are there, aligned. Otherwise there are `count`, and the rest read as zeros.
    template <bool kWhole>
    NERV_FORMULA void load(const T* from, int count) {
        if constexpr (kWhole && kUnits > 0) {
#pragma unroll
            for (int k = 0; k < kUnits; ++k)
                units[k] = count > 0 ? reinterpret_cast<const uint4*>(from)[k] : make_uint4(0, 0, 0, 0);
        } else if constexpr (kWhole && sizeof(at) == 8) {
            half_unit = count > 0 ? *reinterpret_cast<const uint2*>(from) : make_uint2(0, 0);
        } else {
#pragma unroll
            for (int e = 0; e < kSize; ++e) at[e] = e < count ? from[e] : T{};
        }
    }

    NERV_FORMULA void store(T* to, int count, bool is_aligned) const {
        if (kUnits > 0 && is_aligned && count >= kSize) {
#pragma unroll
            for (int k = 0; k < kUnits; ++k) {
                asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(reinterpret_cast<uint4*>(to) + k),
                             "r"(units[k].x), "r"(units[k].y), "r"(units[k].z), "r"(units[k].w)
                             : "memory");
            }
        } else if (sizeof(at) == 8 && is_aligned && count >= kSize) {
            asm volatile("st.global.v2.b32 [%0], {%1,%2};" ::"l"(to), "r"(half_unit.x), "r"(half_unit.y) : "memory");
        } else {
#pragma unroll
            for (int e = 0; e < kSize; ++e) {
                if (e < count) to[e] = at[e];
            }
        }
    }
};

struct Add {
    template <class C>
    static NERV_FORMULA C apply(C a, C b) {
        return a + b;
    }
};

template <class C>
NERV_FORMULA C* warp_totals() {
    __shared__ C totals[64];
    return totals;
}

/// A thread's place in a chain that computes in C, with kSize columns to a thread. With kWhole, every pack is whole and
/// aligned. A chain that reduces rows gives the threads of one as kAcross.
template <class C, int kSize, bool kWhole, int kAcross>
struct Thread {
    const jit::Arguments& chain;
    const int col = (blockIdx.y * blockDim.x + threadIdx.x) * kSize;
    const int left = static_cast<int>(chain.ncol) - col;
    // It may be negative, since ptxas before CUDA 13.4 miscompiles a clamp at both ends for Hopper.
    const int count = kWhole ? (left > 0 ? kSize : 0) : min(left, kSize);
    const bool is_whole = kWhole || (chain.is_aligned && left >= kSize);
    int turn = 0;
    Index live_rows = chain.nrow;
    Index first_row = Index{blockIdx.x} * blockDim.y;

    /// Lets the next kernel be set up, and waits until the last one's results can be read.
    NERV_FORMULA explicit Thread(const jit::Arguments& arguments) : chain(arguments) {
#if __CUDA_ARCH__ >= 900
        asm volatile("griddepcontrol.launch_dependents;");
        asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
        if (chain.live_rows != nullptr) live_rows = min(live_rows, Index{*chain.live_rows});
    }

    /// The threads of a block go through the rows together, since reductions make them wait for each other.
    NERV_FORMULA bool has_rows() const { return first_row < chain.nrow; }
    NERV_FORMULA void move_on() { first_row += Index{gridDim.x} * blockDim.y; }
    NERV_FORMULA Index row() const { return first_row + threadIdx.y; }
    NERV_FORMULA bool is_live() const { return row() < live_rows; }

    /// The row to read: this thread's, or -1 if it has none.
    NERV_FORMULA Index own_row() const { return is_live() ? row() : -1; }

    NERV_FORMULA Index listed_row(int rows_slot) const {
        return is_live() ? address<std::int32_t>(rows_slot, 0)[row()] : -1;
    }

    NERV_FORMULA Index taken_row(int slot, int rows_slot) const {
        const Index listed = listed_row(rows_slot);
        return listed < chain.operands[slot].extent ? listed : -1;
    }

    template <class T>
    NERV_FORMULA T* address(int slot, Index i) const {
        return static_cast<T*>(chain.operands[slot].data) + i * chain.operands[slot].stride;
    }

    template <bool kIsWhole, class T>
    NERV_FORMULA void load(Pack<T, kSize>& pack, int slot, Index i) const {
        pack.template load<kIsWhole>(address<T>(slot, i) + col, i < 0 ? 0 : count);
    }

    template <class T>
    NERV_FORMULA C load_one(int slot, Index i) const {
        return i < 0 ? C{0} : static_cast<C>(widen(*address<T>(slot, i)));
    }

    NERV_FORMULA kernels::Dropout mask(int slot) const {
        kernels::Dropout settled = chain.masks[slot];
        settled.draw = settled.draw.settled();
        return settled;
    }

    NERV_FORMULA void draw(C (&factors)[kSize], const kernels::Dropout& mask, Index i) const {
        constexpr int kPerDraw = kernels::Dropout::kPerDraw;
#pragma unroll
        for (int e = 0; e < kSize; e += kPerDraw) {
            C drawn[kPerDraw];
            mask.factors(drawn, i, col + e, chain.ncol, static_cast<C>(mask.kept));
#pragma unroll
            for (int k = 0; k < kPerDraw && k < kSize; ++k) factors[e + k] = drawn[k];
        }
    }

    /// The threads of a row are part of a warp, as many as a power of two, or else whole warps.
    template <class Merge>
    NERV_FORMULA C reduce_row(const C (&values)[kSize], C neutral) {
        C total = values[0];
#pragma unroll
        for (int e = 1; e < kSize; ++e) total = Merge::apply(total, kWhole || e < count ? values[e] : neutral);
        if (count <= 0) total = neutral;
#pragma unroll
        for (int distance = 16; distance > 0; distance /= 2) {
            if (distance < kAcross) total = Merge::apply(total, __shfl_xor_sync(~0U, total, distance));
        }
        if constexpr (kAcross > 32) {
            // Reductions use the two halves in turn, so one barrier does for each.
            C* of_row = warp_totals<C>() + (turn ^= 32) + threadIdx.y * (kAcross / 32);
            if (threadIdx.x % 32 == 0) of_row[threadIdx.x / 32] = total;
            __syncthreads();
            total = of_row[0];
#pragma unroll
            for (int warp = 1; warp < kAcross / 32; ++warp) total = Merge::apply(total, of_row[warp]);
        }
        return total;
    }

    template <class T>
    NERV_FORMULA void store(int slot, const C (&values)[kSize]) const {
        C kept[kSize];
#pragma unroll
        for (int e = 0; e < kSize; ++e) kept[e] = kWhole || e < count ? values[e] : C{0};
        Pack<T, kSize> pack;
        pack.round_from(kept);
        store_pack(slot, pack);
    }

    template <class T>
    NERV_FORMULA void store_pack(int slot, Pack<T, kSize> pack) const {
        if (row() >= chain.nrow) return;
        if (!is_live()) pack = {.units = {}};
        const int room = kWhole ? count : static_cast<int>(chain.operands[slot].extent) - col;
        pack.store(address<T>(slot, row()) + col, room, kWhole || chain.is_aligned);
    }

    template <class T>
    NERV_FORMULA void store(int slot, C value) const {
        if (row() < chain.nrow && col == 0) narrow(*address<T>(slot, row()), is_live() ? value : C{0});
    }

    NERV_FORMULA void add_row(C (&sums)[kSize], const C (&values)[kSize]) const {
#pragma unroll
        for (int e = 0; e < kSize; ++e) sums[e] += is_live() ? values[e] : C{0};
    }

    NERV_FORMULA C* partial_sums(int number) const {
        return static_cast<C*>(chain.partial_sums) + (Index{number} * gridDim.x + blockIdx.x) * chain.ncol;
    }

    /// Leaves the block's sums for a second kernel to add up. They pass through shared memory, so that neighbouring
    /// threads store neighbouring columns. It holds kHeld threads' at a time; a larger block is a single row.
    NERV_FORMULA void store_partial_sums(int number, const C (&sums)[kSize]) const {
        constexpr unsigned kHeld = 256;
        __shared__ __align__(16) C held[kHeld * kSize];
        const unsigned own = threadIdx.y * blockDim.x + threadIdx.x;
        const unsigned threads = blockDim.x * blockDim.y;
#pragma unroll 1
        for (unsigned first = 0; first < threads; first += kHeld) {
            __syncthreads();
#pragma unroll
            for (int e = 0; e < kSize; ++e) {
                if (own - first < kHeld) held[(own - first) * kSize + e] = sums[e];
            }
            __syncthreads();
            const unsigned width = min(blockDim.x - first, kHeld) * kSize;
            const unsigned first_col = (blockIdx.y * blockDim.x + first) * kSize;
#pragma unroll 1
            for (unsigned j = own; j < width && first_col + j < chain.ncol; j += threads) {
                C total = held[j];
                for (unsigned y = 1; y < blockDim.y; ++y) total += held[y * width + j];
                partial_sums(number)[first_col + j] = total;
            }
        }
    }
};

}  // namespace nerv::cuda
