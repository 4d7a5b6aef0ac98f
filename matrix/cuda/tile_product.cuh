// A block's 128 x 128 tile of a' b, where a and b share their rows. Slabs of rows stream through shared memory, and an
// engine multiplies each: with plain float32 arithmetic, or on tensor cores. It needs sm_80 or later.
#pragma once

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

/// A thread's share of copying a strip of columns, slab by slab. What lies outside the matrix reads as 0.
/// The matrix's rows must start on 16 bytes.
template <class T>
class Feed {
public:
    __device__ Feed(const View& from, Index left)
        : bytes_(static_cast<int>(sizeof(T) * max(Index{0}, min(from.ncol - left - col(), Index{kPackSize<T>})))),
          next_(from.row<T>(row()) + left + col()) {}

    /// Starts copying the next slab. `rows_left` counts from its first row.
    __device__ void fetch(T (&to)[Slab<T>::kDepth][kPitch], const View& from, int rows_left) {
#pragma unroll
        for (int first = 0; first < Slab<T>::kDepth; first += kRowsAtOnce, next_ += kRowsAtOnce * from.stride) {
            const auto target = static_cast<unsigned>(__cvta_generic_to_shared(&to[first + row()][col()]));
            const int bytes = first + row() < rows_left ? bytes_ : 0;
            const void* source = bytes > 0 ? next_ : from.data;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes));
        }
    }

private:
    static constexpr int kPacksPerRow = kSide / kPackSize<T>;
    static constexpr int kRowsAtOnce = kThreads / kPacksPerRow;

    static __device__ int row() { return static_cast<int>(threadIdx.x / kPacksPerRow); }
    static __device__ int col() { return static_cast<int>(threadIdx.x % kPacksPerRow) * kPackSize<T>; }

    int bytes_;
    const T* next_;
};

/// Each thread keeps 8 x 8 sums, as four squares half a tile apart, so that its reads are wide and free of conflicts.
class Float32Engine {
public:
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

// In the tensor-core engines a warp keeps 64 x 32 sums, as 4 x 4 pieces of 16 x 8. In each piece a thread holds two
// neighbouring columns of rows `group()` and `group() + 8`.
class TensorEngine {
protected:
    static __device__ unsigned top() { return threadIdx.x / kWarp / 4 * 64; }
    static __device__ unsigned left() { return threadIdx.x / kWarp % 4 * 32; }
    static __device__ unsigned group() { return threadIdx.x % kWarp / 4; }
    static __device__ unsigned member() { return threadIdx.x % 4; }

    float sums_[4][4][4] = {};
};

#define NERV_MMA(shape_and_types, sum, a0, a1, a2, a3, b0, b1)                                       \
    asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                                     \
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

/// Which rows and columns make a piece is ours to choose. They are interleaved so that a thread's elements of four
/// pieces lie side by side, and one wide read fetches them all.
class Tf32Engine : TensorEngine {
public:
    __device__ void add(const Slab<float>& slab) {
#pragma unroll
        for (int k = 0; k < Slab<float>::kDepth; k += 8) {
            const auto read = [&](const auto& rows, int down, unsigned across) {
                Words words = *reinterpret_cast<const Words*>(&rows[k + down + member()][across + 4 * group()]);
#pragma unroll
                for (std::uint32_t& word : words.at)
                    word = std::bit_cast<std::uint32_t>(round_up_half(std::bit_cast<float>(word)));
                return words;
            };
            const Words a[4] = {read(slab.a, 0, top()), read(slab.a, 0, top() + 32), read(slab.a, 4, top()),
                                read(slab.a, 4, top() + 32)};
            const Words b[2] = {read(slab.b, 0, left()), read(slab.b, 4, left())};
#pragma unroll
            for (int i = 0; i < 4; ++i) {
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    NERV_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", sums_[i][j], a[0].at[i], a[1].at[i], a[2].at[i],
                             a[3].at[i], b[0].at[j], b[1].at[j]);
                }
            }
        }
    }

    __device__ void store(float (&product)[kSide][kPitch]) const {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
#pragma unroll
            for (int e = 0; e < 4; ++e) {
                float* place = &product[top() + e / 2 * 32 + 4 * group() + i][left() + 4 * (2 * member() + e % 2)];
                *reinterpret_cast<Pack<float, 4>*>(place) = {sums_[i][0][e], sums_[i][1][e], sums_[i][2][e],
                                                             sums_[i][3][e]};
            }
        }
    }

private:
    using Words = Pack<std::uint32_t, 4>;

    // The tensor cores drop the low 13 bits, so adding half of their range rounds. Infinities and NaNs stay so.
    static __device__ float round_up_half(float x) {
        return fmaf(std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0xFF800000), 0x1p-11F, x);
    }
};

class BFloat16Engine : TensorEngine {
public:
    __device__ void add(const Slab<BFloat16>& slab) {
        const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
        for (int k = 0; k < Slab<BFloat16>::kDepth; k += 16) {
            // A square of 16 x 16, as the transposes of its quarters: top left, top right, bottom left, bottom right.
            const auto read = [&](std::uint32_t (&to)[4], const auto& rows, unsigned across) {
                const BFloat16* row = &rows[k + lane / 16 * 8 + lane % 8][across + lane / 8 % 2 * 8];
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                             : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                             : "r"(static_cast<unsigned>(__cvta_generic_to_shared(row))));
            };
            std::uint32_t a[4][4];
            std::uint32_t b[2][4];
#pragma unroll
            for (int j = 0; j < 2; ++j) read(b[j], slab.b, left() + 16 * j);
#pragma unroll
            for (int i = 0; i < 4; ++i) read(a[i], slab.a, top() + 16 * i);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    NERV_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", sums_[i][j], a[i][0], a[i][1], a[i][2], a[i][3],
                             b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
                }
            }
        }
    }

    __device__ void store(float (&product)[kSide][kPitch]) const {
#pragma unroll
        for (int piece = 0; piece < 16; ++piece) {
            const auto& sum = sums_[piece / 4][piece % 4];
            float* place = &product[top() + piece / 4 * 16 + group()][left() + piece % 4 * 8 + 2 * member()];
            *reinterpret_cast<Pack<float, 2>*>(place) = {sum[0], sum[1]};
            *reinterpret_cast<Pack<float, 2>*>(place + 8 * kPitch) = {sum[2], sum[3]};
        }
    }
};

#undef NERV_MMA

/// Leaves the tile of a' b whose corner is (top, left) in `shared.product`. Every thread calls `visit` on each slab.
template <class Engine, class T, class Visit>
__device__ void multiply(SharedMemory<T>& shared, const View& a, const View& b, Index top, Index left, Visit visit) {
    constexpr int kDepth = Slab<T>::kDepth;
    const auto depth = static_cast<int>(a.nrow);
    Feed<T> feed_a(a, top);
    Feed<T> feed_b(b, left);
    const auto request = [&](int step) {
        if (step * kDepth < depth) {
            feed_a.fetch(shared.slabs[step % kStages].a, a, depth - step * kDepth);
            feed_b.fetch(shared.slabs[step % kStages].b, b, depth - step * kDepth);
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
        visit(shared.slabs[step % kStages]);
        engine.add(shared.slabs[step % kStages]);
    }
    __syncthreads();
    engine.store(shared.product);
    __syncthreads();
}

}  // namespace nerv::cuda::tile
