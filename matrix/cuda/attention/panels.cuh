// Panels of kSide x kSide BFloat16 in shared memory, and their products on tensor cores. A block of four warps works
// out a product: by wgmma on Hopper, and by mma.sync on the other GPUs from sm_80 on. Both leave the sums in the same
// registers.
#pragma once

#include "cuda/attention/blocks.cuh"
#include "cuda/hopper.cuh"

namespace nerv::cuda::attention {

using hopper::kWarpgroup;
using hopper::shared_address;

/// A row is eight units of 16 bytes. They are shuffled, so that a column of units is spread over all the banks.
struct alignas(1024) Panel {
    uint4 units[kSide][8];

    __device__ uint4* unit(int row, int number) { return &units[row][number ^ (row & 7)]; }
    __device__ const uint4* unit(int row, int number) const { return &units[row][number ^ (row & 7)]; }
    __device__ unsigned* pair(int row, int col) {
        return reinterpret_cast<unsigned*>(unit(row, col / 8)) + col % 8 / 2;
    }
};

__device__ inline int own_lane() { return static_cast<int>(threadIdx.x % kWarp); }
/// The first of the 16 rows of a product that this warp has.
__device__ inline int warp_row() { return static_cast<int>(threadIdx.x / kWarp * 16); }

/// A thread has 32 elements of a tile, in two rows.
inline constexpr int kOwn = 32;
__device__ constexpr int side_of(int element) { return element / 2 % 2; }
__device__ inline int own_row(int side) { return warp_row() + own_lane() / 4 + 8 * side; }
__device__ inline int row_of(int element) { return own_row(side_of(element)); }
__device__ inline int col_of(int element) { return element / 4 * 8 + element % 2 + own_lane() % 4 * 2; }

/// Starts a copy to shared memory, or of zeros if `is_present` is false.
template <int kBytes>
__device__ __forceinline__ void start_copy(void* to, const void* from, bool is_present) {
    if constexpr (kBytes == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
                     "r"(is_present ? 16 : 0));
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from),
                     "r"(is_present ? 4 : 0));
    }
}

/// Waits until all the block's copies can be read, by the tensor cores too.
__device__ __forceinline__ void await_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    if constexpr (hopper::kHasWarpgroups) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

__device__ __forceinline__ unsigned packed(float low, float high) {
    unsigned pair = 0;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

__device__ __forceinline__ float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// NOLINTBEGIN(bugprone-branch-clone, readability-non-const-parameter): clang-tidy does not read the instructions.

/// Four matrices of 8 x 8, whose rows the lanes point to.
template <bool kIsTransposed>
__device__ __forceinline__ uint4 load_matrices(const uint4* row) {
    uint4 m;
    if constexpr (kIsTransposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(shared_address(row))
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                     : "r"(shared_address(row))
                     : "memory");
    }
    return m;
}

__device__ __forceinline__ void add_by_warp(float* sums, const uint4& a, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// clang-format off
#define NERV_8(how, k) how(at[k]), how(at[k + 1]), how(at[k + 2]), how(at[k + 3]), \
                       how(at[k + 4]), how(at[k + 5]), how(at[k + 6]), how(at[k + 7])
#define NERV_32(how) NERV_8(how, 0), NERV_8(how, 8), NERV_8(how, 16), NERV_8(how, 24)
#define NERV_WGMMA(factors) \
    "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
    "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, " factors ";"
// clang-format on

__device__ __forceinline__ void set_by_group(float* at, std::uint64_t a, std::uint64_t b) {
    asm volatile(NERV_WGMMA("%32, %33, 0, 1, 1, 0, 0") : NERV_32("=f") : "l"(a), "l"(b));
}

__device__ __forceinline__ void add_by_group(float* at, std::uint64_t a, std::uint64_t b) {
    asm volatile(NERV_WGMMA("%32, %33, 1, 1, 1, 0, 0") : NERV_32("+f") : "l"(a), "l"(b));
}

__device__ __forceinline__ void add_by_group(float* at, const uint4& a, std::uint64_t b) {
    asm volatile(NERV_WGMMA("{%32,%33,%34,%35}, %36, 1, 1, 1, 1")
                 : NERV_32("+f")
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b));
}

// NOLINTEND(bugprone-branch-clone, readability-non-const-parameter)

#undef NERV_WGMMA
#undef NERV_32
#undef NERV_8

/// Keeps the compiler from moving a use of a register across this point.
__device__ __forceinline__ void pin(float& x) { asm volatile("" : "+f"(x)::"memory"); }
__device__ __forceinline__ void pin(unsigned& x) { asm volatile("" : "+r"(x)::"memory"); }

__device__ __forceinline__ void open_products() {
    if constexpr (hopper::kHasWarpgroups) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void close_products() {
    if constexpr (hopper::kHasWarpgroups) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kLater>
__device__ __forceinline__ void await_products() {
    if constexpr (hopper::kHasWarpgroups) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kLater) : "memory");
}

/// A thread's share of a tile in BFloat16, as the left factor of a product.
struct Rounded {
    uint4 steps[4];

    /// `element(k)` gives the thread's kth.
    template <class Element>
    __device__ __forceinline__ explicit Rounded(const Element& element) {
        const auto pair = [&](int k) {
            unsigned both = packed(element(k), element(k + 1));
            pin(both);
            return both;
        };
#pragma unroll
        for (int k = 0; k < kOwn; k += 8) steps[k / 8] = {pair(k), pair(k + 2), pair(k + 4), pair(k + 6)};
    }
};

/// A thread's share of a tile of sums. A product runs in the background, until `await` says that its sums are wanted.
struct Tile {
    float at[kOwn];

    __device__ __forceinline__ Rounded rounded() const {
        return Rounded([&](int k) { return at[k]; });
    }

    /// Starts to add a b', or without `kAdds`, to become that.
    template <bool kAdds, int kPanels>
    __device__ __forceinline__ void start(const Panel (&a)[kPanels], const Panel (&b)[kPanels]) {
        if constexpr (kAdds) pin_all();
        if constexpr (!kAdds && !hopper::kHasWarpgroups) *this = {};
        open_products();
#pragma unroll
        for (int n = 0; n < 4 * kPanels; ++n) {
            const Panel& left = a[n / 4];
            const Panel& right = b[n / 4];
            const int unit = n % 4 * 2;
            if constexpr (!hopper::kHasWarpgroups) {
                const int lane = own_lane();
                const uint4 rows = load_matrices<false>(left.unit(warp_row() + lane % 16, unit + lane / 16));
#pragma unroll
                for (int col = 0; col < kSide; col += 16) {
                    add_two(col, rows,
                            load_matrices<false>(right.unit(col + lane % 8 + lane / 16 * 8, unit + lane / 8 % 2)));
                }
            } else if (kAdds || n > 0) {
                add_by_group(at, describe(left, unit), describe(right, unit));
            } else {
                set_by_group(at, describe(left, unit), describe(right, unit));
            }
        }
        close_products();
    }

    /// Starts to add a b.
    __device__ __forceinline__ void start(const Rounded& a, const Panel& b) {
        open_products();
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            if constexpr (hopper::kHasWarpgroups) {
                add_by_group(at, a.steps[step], describe(b, 16 * 8 * step));
            } else {
#pragma unroll
                for (int col = 0; col < kSide; col += 16) {
                    add_two(col, a.steps[step],
                            load_matrices<true>(b.unit(16 * step + own_lane() % 16, col / 8 + own_lane() / 16)));
                }
            }
        }
        close_products();
    }

    /// So many products that were started later may still run.
    template <int kLater = 0>
    __device__ __forceinline__ void await() {
        await_products<kLater>();
        pin_all();
    }

    __device__ __forceinline__ void pin_all() {
#pragma unroll
        for (float& sum : at) pin(sum);
    }

private:
    static __device__ __forceinline__ std::uint64_t describe(const Panel& panel, int unit) {
        return hopper::describe(&panel) + unit;
    }

    __device__ __forceinline__ void add_two(int col, const uint4& a, const uint4& b) {
        add_by_warp(at + col / 2, a, b.x, b.y);
        add_by_warp(at + col / 2 + 4, a, b.z, b.w);
    }
};

/// One head's columns of an utterance's rows, in global memory.
struct HeadRows {
    BFloat16* data;
    int stride, nrow, ncol;

    __device__ __forceinline__ HeadRows(const View& all, int head, int width, int first, int count)
        : data(all.row<BFloat16>(first) + head * width),
          stride(static_cast<int>(all.stride)),
          nrow(count),
          ncol(width) {}

    __device__ bool holds(int row, int col) const { return static_cast<unsigned>(row) < nrow && col < ncol; }
    __device__ BFloat16* at(int row, int col) const { return data + Index{row} * stride + col; }
};

/// The block starts to copy the rows from `first` on, with zeros for what is missing. Unless
/// `has_units`, rows are aligned only to pairs.
template <int kPanels>
__device__ __forceinline__ void fetch(Panel (&panels)[kPanels], const HeadRows& from, int first, bool has_units) {
    const auto thread = static_cast<int>(threadIdx.x);
    if (has_units) {
        constexpr int kRowsAtOnce = kWarpgroup / 8;
        const BFloat16* place = from.at(first + thread / 8, thread % 8 * 8);
#pragma unroll
        for (int row = 0; row < kSide; row += kRowsAtOnce, place += kRowsAtOnce * from.stride) {
#pragma unroll
            for (int p = 0; p < kPanels; ++p) {
                const bool is_present = from.holds(first + thread / 8 + row, p * kSide + thread % 8 * 8);
                start_copy<16>(panels[p].unit(thread / 8, thread % 8) + 8 * row, place + p * kSide, is_present);
            }
        }
        return;
    }
#pragma unroll 2
    for (int row = thread / kWarp; row < kSide; row += kWarpgroup / kWarp) {
#pragma unroll
        for (int p = 0; p < kPanels; ++p) {
            const int col = p * kSide + 2 * own_lane();
            start_copy<4>(panels[p].pair(row, 2 * own_lane()), from.at(first + row, col), from.holds(first + row, col));
        }
    }
}

/// Writes a block's sums to the rows from `first` on. They pass through `room`, so that the stores are wide.
template <int kPanels>
__device__ __forceinline__ void store(const Tile (&sums)[kPanels], const float (&factors)[2], Panel (&room)[kPanels],
                                      const HeadRows& to, int first, bool has_units) {
    const int lane = own_lane();
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
#pragma unroll
        for (int k = 0; k < kOwn; k += 2) {
            const float factor = factors[side_of(k)];
            *room[p].pair(row_of(k), col_of(k)) = packed(sums[p].at[k] * factor, sums[p].at[k + 1] * factor);
        }
        __syncwarp();
        if (has_units) {
#pragma unroll
            for (int n = 0; n < 16; n += 4) {
                const int row = warp_row() + n + lane / 8;
                const int col = p * kSide + lane % 8 * 8;
                if (to.holds(first + row, col))
                    *reinterpret_cast<uint4*>(to.at(first + row, col)) = *room[p].unit(row, lane % 8);
            }
        } else {
#pragma unroll 1
            for (int row = warp_row(); row < warp_row() + 16; ++row) {
                const int col = p * kSide + 2 * lane;
                if (to.holds(first + row, col))
                    *reinterpret_cast<unsigned*>(to.at(first + row, col)) = *room[p].pair(row, 2 * lane);
            }
        }
    }
}

}  // namespace nerv::cuda::attention
