// The weight gradient and the SGD step in true float32, on sm_80 and later. Slabs of rows stream through shared memory.
#include <algorithm>
#include <array>

#include "cuda/descent.cuh"
#include "cuda/device/tensor_map.h"

namespace nerv::cuda::descent {
namespace {

// Beyond this many rows the product dominates, and cuBLAS is quicker at it.
constexpr Index kMaxDepth = 512;
constexpr int kSlabRows = 16;
constexpr int kStages = 4;

using Strip = float[kSlabRows][kSide];

/// The finished tile takes the place of the slabs.
union SharedMemory {
    struct {
        Strip x, error;
    } slabs[kStages];
    Tile gradient;
};

/// A thread's share of copying a strip of columns, slab by slab. What lies outside the matrix reads as 0.
class Feed {
public:
    __device__ Feed(const View& from, Index left)
        : bytes_(static_cast<int>(sizeof(float) * max(Index{0}, min(from.ncol - left - col(), Index{4})))),
          next_(from.row<float>(row()) + left + col()) {}

    /// Starts copying the next slab. `rows_left` counts from its first row.
    __device__ void fetch(Strip& to, const View& from, int rows_left) {
#pragma unroll
        for (int first = 0; first < kSlabRows; first += kWarps, next_ += kWarps * from.stride) {
            const auto target = static_cast<unsigned>(__cvta_generic_to_shared(&to[first + row()][col()]));
            const int bytes = first + row() < rows_left ? bytes_ : 0;
            const void* source = bytes > 0 ? next_ : from.data;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes));
        }
    }

private:
    static __device__ int row() { return static_cast<int>(threadIdx.x / kWarp); }
    static __device__ int col() { return static_cast<int>(threadIdx.x % kWarp) * 4; }

    int bytes_;
    const float* next_;
};

/// Each thread keeps 8 x 8 sums, as four squares half a tile apart, so that its reads are wide and free of conflicts.
class Sums {
public:
    __device__ void add(const Strip& x, const Strip& error) {
#pragma unroll
        for (int k = 0; k < kSlabRows; ++k) {
            const Quad a[2] = {quad(x[k], top()), quad(x[k], top() + kSide / 2)};
            const Quad b[2] = {quad(error[k], left()), quad(error[k], left() + kSide / 2)};
#pragma unroll
            for (int i = 0; i < 8; ++i) {
#pragma unroll
                for (int j = 0; j < 8; ++j) sums_[i][j / 4].at[j % 4] += a[i / 4].at[i % 4] * b[j / 4].at[j % 4];
            }
        }
    }

    __device__ void store(Tile& tile) const {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            float* row = tile[top() + i / 4 * (kSide / 2) + i % 4];
            *reinterpret_cast<Quad*>(row + left()) = sums_[i][0];
            *reinterpret_cast<Quad*>(row + left() + kSide / 2) = sums_[i][1];
        }
    }

private:
    static __device__ Quad quad(const float* row, unsigned at) { return *reinterpret_cast<const Quad*>(row + at); }
    // A warp covers 4 x 8 squares.
    static __device__ unsigned top() { return 4 * (threadIdx.x / 64 * 4 + threadIdx.x % kWarp / 8); }
    static __device__ unsigned left() { return 4 * (threadIdx.x / kWarp % 2 * 8 + threadIdx.x % 8); }

    Quad sums_[8][2] = {};
};

[[maybe_unused]] __device__ void find_gradient(SharedMemory& shared, const Descent& kernel, const Grid& grid) {
    const auto depth = static_cast<int>(kernel.x.nrow);
    Feed x(kernel.x, grid.top());
    Feed error(kernel.error, grid.left());
    const auto request = [&](int step) {
        if (step * kSlabRows < depth) {
            x.fetch(shared.slabs[step % kStages].x, kernel.x, depth - step * kSlabRows);
            error.fetch(shared.slabs[step % kStages].error, kernel.error, depth - step * kSlabRows);
        }
        asm volatile("cp.async.commit_group;");
    };
    Sums sums;
    for (int step = 0; step < kStages - 1; ++step) request(step);
    prefetch_tile(kernel, grid);
    for (int step = 0; step * kSlabRows < depth; ++step) {
        asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
        // After this barrier all have left the slab before, which the next request overwrites.
        __syncthreads();
        request(step + kStages - 1);
        sums.add(shared.slabs[step % kStages].x, shared.slabs[step % kStages].error);
    }
    __syncthreads();
    sums.store(shared.gradient);
    __syncthreads();
}

__global__ void __launch_bounds__(kThreads, 2) descend_tiles(const __grid_constant__ Descent kernel, const Grid grid) {
#if __CUDA_ARCH__ >= 800
    extern __shared__ __align__(16) std::byte memory[];
    auto& shared = *reinterpret_cast<SharedMemory*>(memory);
    await_previous_kernel();
    if (grid.steps_bias()) return step_bias<float>(kernel, grid, shared.gradient);
    find_gradient(shared, kernel, grid);
    step_tile<float>(kernel, grid, shared.gradient);
#endif
}

bool try_in_float32(const Descent& kernel) {
    if (kernel.x.nrow > kMaxDepth || attributes_of(descend_tiles).ptxVersion < 80) return false;
    const Grid grid(kernel, 1);
    start_early(descend_tiles, {grid.blocks, kThreads, sizeof(SharedMemory)}, kernel, grid);
    return true;
}

void descend(const Descent& kernel) {
    const std::array operands{kernel.x, kernel.error, kernel.weights.value, kernel.weights.velocity,
                              kernel.weights.product_copy};
    if (!std::ranges::all_of(operands, suits_wide_copies)) return;
    const bool is_float32 = kernel.x.type == Type::Float && kernel.precision == Precision::fp32;
    *kernel.done = is_float32 ? try_in_float32(kernel) : try_on_hopper(kernel);
}

const CudaKernels kRegistered(descend);

}  // namespace
}  // namespace nerv::cuda::descent
