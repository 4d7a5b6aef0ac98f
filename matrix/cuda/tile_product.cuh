// A block's 128 x 128 tile of a' b, where a and b share their rows. Slabs of rows stream through shared memory, and an
// engine multiplies each: with plain float32 arithmetic, or on tensor cores. It needs sm_80 or later.
#pragma once

#include <cuda_bf16.h>
#include <mma.h>

#include "cuda/launch.cuh"

namespace nerv::cuda::tile {

inline constexpr int kSide = 128;
// The extra elements put neighbouring rows on different banks.
inline constexpr int kPitch = kSide + 8;
inline constexpr int kStages = 4;

template <class T>
struct Slab {
    static constexpr int kDepth = 64 / sizeof(T);
    T a[kDepth][kPitch];
    T b[kDepth][kPitch];
};

/// The finished tile takes the place of the slabs.
template <class T>
union SharedMemory {
    Slab<T> slabs[kStages];
    float product[kSide][kPitch];
};

/// Starts copying a slab's worth of `from`, from (top, left) on. What lies outside it reads as 0.
/// Its rows must start on 16 bytes.
template <class T, int kDepth>
__device__ void fetch(T (&to)[kDepth][kPitch], const View& from, int top, Index left) {
    constexpr int kPacksPerRow = kSide / kPackSize<T>;
    const int j = static_cast<int>(threadIdx.x) % kPacksPerRow * kPackSize<T>;
    const auto row_bytes = static_cast<int>(sizeof(T) * max(Index{0}, min(from.ncol - left - j, Index{kPackSize<T>})));
#pragma unroll
    for (int first = 0; first < kDepth; first += kThreads / kPacksPerRow) {
        const int i = first + static_cast<int>(threadIdx.x) / kPacksPerRow;
        const int bytes = top + i < from.nrow ? row_bytes : 0;
        const void* source = bytes > 0 ? from.row<T>(top + i) + left + j : from.data;
        const auto target = static_cast<unsigned>(__cvta_generic_to_shared(&to[i][j]));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes));
    }
}

/// Each thread keeps 8 x 8 sums, as four squares half a tile apart, so that its reads are wide and free of conflicts.
class Float32Engine {
public:
    using Element = float;

    __device__ void add(const Slab<float>& slab) {
#pragma unroll
        for (int k = 0; k < Slab<float>::kDepth; ++k) {
            const Quad a[2] = {quad(slab.a[k], top()), quad(slab.a[k], top() + kSide / 2)};
            const Quad b[2] = {quad(slab.b[k], left()), quad(slab.b[k], left() + kSide / 2)};
#pragma unroll
            for (int i = 0; i < 8; ++i) {
#pragma unroll
                for (int j = 0; j < 8; ++j) sums_[i][j / 4].at[j % 4] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
            }
        }
    }

    __device__ void store(float (&product)[kSide][kPitch]) const {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            float* row = product[top() + i / 4 * (kSide / 2) + i % 4];
            *reinterpret_cast<Quad*>(row + left()) = sums_[i][0];
            *reinterpret_cast<Quad*>(row + left() + kSide / 2) = sums_[i][1];
        }
    }

private:
    using Quad = Pack<float, 4>;

    static __device__ Quad quad(const float* row, unsigned at) { return *reinterpret_cast<const Quad*>(row + at); }
    // A warp covers 4 x 8 squares.
    static __device__ unsigned top() { return 4 * (threadIdx.x / 64 * 4 + threadIdx.x % kWarp / 8); }
    static __device__ unsigned left() { return 4 * (threadIdx.x / kWarp % 2 * 8 + threadIdx.x % 8); }

    Quad sums_[8][2] = {};
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

/// Each warp keeps 64 x 32 sums. Floats are rounded to tf32 as they are read.
template <class T>
class TensorEngine {
public:
    using Element = T;

    __device__ TensorEngine() {
#pragma unroll
        for (auto& sum : sums_) nvcuda::wmma::fill_fragment(sum, 0);
    }

    __device__ void add(const Slab<T>& slab) {
#pragma unroll
        for (int k = 0; k < Slab<T>::kDepth; k += kStep) {
            Factor<nvcuda::wmma::matrix_b, nvcuda::wmma::row_major> b[2];
            read(b[0], &slab.b[k][left()]);
            read(b[1], &slab.b[k][left() + 16]);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                Factor<nvcuda::wmma::matrix_a, nvcuda::wmma::col_major> a;
                read(a, &slab.a[k][top() + 16 * i]);
                nvcuda::wmma::mma_sync(sums_[2 * i], a, b[0], sums_[2 * i]);
                nvcuda::wmma::mma_sync(sums_[2 * i + 1], a, b[1], sums_[2 * i + 1]);
            }
        }
    }

    __device__ void store(float (&product)[kSide][kPitch]) const {
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            float* corner = &product[top() + 16 * (k / 2)][left() + 16 * (k % 2)];
            nvcuda::wmma::store_matrix_sync(corner, sums_[k], kPitch, nvcuda::wmma::mem_row_major);
        }
    }

private:
    static constexpr bool kIsTf32 = std::is_same_v<T, float>;
    static constexpr int kStep = kIsTf32 ? 8 : 16;

    template <class Role, class Order>
    using Factor =
        nvcuda::wmma::fragment<Role, 16, 16, kStep,
                               std::conditional_t<kIsTf32, nvcuda::wmma::precision::tf32, __nv_bfloat16>, Order>;

    template <class Fragment>
    static __device__ void read(Fragment& fragment, const T* corner) {
        if constexpr (kIsTf32) {
            nvcuda::wmma::load_matrix_sync(fragment, corner, kPitch);
#pragma unroll
            for (float& x : fragment.x) x = nvcuda::wmma::__float_to_tf32(x);
        } else {
            nvcuda::wmma::load_matrix_sync(fragment, reinterpret_cast<const __nv_bfloat16*>(corner), kPitch);
        }
    }

    static __device__ unsigned top() { return threadIdx.x / kWarp / 4 * 64; }
    static __device__ unsigned left() { return threadIdx.x / kWarp % 4 * 32; }

    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, kStep, float> sums_[8];
};

#else

template <class T>
class TensorEngine;

#endif

/// Leaves the tile of a' b whose corner is (top, left) in `shared.product`. Every thread calls `visit(slab, rows)` for
/// each slab, with the number of rows that are left, that slab's included.
template <class Engine, class T, class Visit>
__device__ void multiply(SharedMemory<T>& shared, const View& a, const View& b, Index top, Index left, Visit visit) {
    constexpr int kDepth = Slab<T>::kDepth;
    const auto depth = static_cast<int>(a.nrow);
    const auto request = [&](int step) {
        if (step * kDepth < depth) {
            fetch(shared.slabs[step % kStages].a, a, step * kDepth, top);
            fetch(shared.slabs[step % kStages].b, b, step * kDepth, left);
        }
        asm volatile("cp.async.commit_group;");
    };
    Engine engine;
    for (int step = 0; step < kStages - 1; ++step) request(step);
    for (int step = 0; step * kDepth < depth; ++step) {
        asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
        // After this barrier all have left the slab before, which the next request overwrites.
        __syncthreads();
        request(step + kStages - 1);
        visit(shared.slabs[step % kStages], depth - step * kDepth);
        engine.add(shared.slabs[step % kStages]);
    }
    __syncthreads();
    engine.store(shared.product);
    __syncthreads();
}

}  // namespace nerv::cuda::tile
