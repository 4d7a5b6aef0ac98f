// The weight gradient and the SGD step on Hopper's tensor cores. The copy engine fetches slabs of rows, and each of two
// warpgroups sums half of a tile. Two blocks side by side form a cluster and share the fetch of the input, because the
// L2 cache cannot keep up otherwise. Larger clusters leave multiprocessors idle.
#include "cuda/descent.cuh"
#include "cuda/device/tensor_map.h"
#include "cuda/hopper.cuh"
#include "kernels/layout.h"

namespace nerv::cuda::descent {
namespace {

using hopper::Barrier;
using hopper::copy_box;
using hopper::describe;
using hopper::Sums;

// Beyond this many rows the update is a small part of the work, and cuBLAS splits a deep product better.
constexpr Index kMaxDepth = 2048;
constexpr int kStages = 3;
constexpr int kCluster = 2;
constexpr int kHalf = kSide / 2;

struct Maps {
    CUtensorMap x, error;
};

// Some rows of the input and the error. Each block of the cluster fetches one half of the input for both.
template <class T>
struct Slab;

template <>
struct alignas(1024) Slab<BFloat16> {
    static constexpr int kDepth = 64;
    static constexpr Box kInputBox{kDepth, kHalf, true}, kErrorBox = kInputBox;

    BFloat16 error[2][kDepth][kHalf];
    BFloat16 x[kCluster][kDepth][kHalf];

    __device__ void fetch(const Maps& maps, int first, int top, int left, int half, Barrier& filled) {
        hopper::share_box(x[half], maps.x, first, top + half * kHalf, filled, kCluster);
        copy_box(error[0], maps.error, first, left, filled);
        copy_box(error[1], maps.error, first, left + kHalf, filled);
    }

    __device__ void add_to(Sums& sums) const {
        const auto& own = x[threadIdx.x / hopper::kWarpgroup];
        sums.start([&](int part) {
            sums.add_bf16<true, false>(describe(own[16 * part]), describe(error[0][16 * part], sizeof(error[0])));
        });
    }

    /// Which of its warp's 16 rows of the tile are a thread's first and second.
    static __device__ unsigned row_of(unsigned which) { return threadIdx.x % kWarp / 4 + 8 * which; }
};

// The tensor cores cannot transpose tf32. So the input goes through registers, and the error is transposed beforehand.
template <>
struct alignas(1024) Slab<float> {
    static constexpr int kDepth = 32;
    // The extra columns put neighbouring rows on different banks.
    static constexpr Box kInputBox{kDepth / kCluster, kSide + 8, false}, kErrorBox{kSide, kDepth, true};

    float error[kSide][kDepth];
    std::uint32_t x[kDepth][kInputBox.cols];

    __device__ void fetch(const Maps& maps, int first, int top, int left, int half, Barrier& filled) {
        hopper::share_box(x[half * kDepth / kCluster], maps.x, first + half * kDepth / kCluster, top, filled, kCluster);
        copy_box(error, maps.error, left, first, filled);
    }

    __device__ void add_to(Sums& sums) const {
        std::uint32_t words[4][4];
#pragma unroll
        for (int k = 0; k < kDepth; k += 4) {
            const uint2 pair =
                *reinterpret_cast<const uint2*>(&x[k + threadIdx.x % 4][threadIdx.x / kWarp * 16 + row_of(0)]);
            words[k / 8][k % 8 / 2] = pair.x;
            words[k / 8][k % 8 / 2 + 1] = pair.y;
        }
        sums.start([&](int part) { sums.add_tf32(words[part], describe(&error[0][8 * part])); });
    }

    /// A thread's two rows are neighbours, so that one read fetches both.
    static __device__ unsigned row_of(unsigned which) { return threadIdx.x % kWarp / 4 * 2 + which; }
};

// Lies in shared memory. The finished tile takes the place of the slabs.
template <class T>
class Pipeline {
public:
    __device__ void open() {
        if (threadIdx.x == 0) {
            for (int stage = 0; stage < kStages; ++stage) {
                filled_[stage].init(1);
                emptied_[stage].init(kWarps * kCluster);
            }
            hopper::publish_barriers();
        }
        hopper::arrive_in_cluster();
        hopper::wait_for_cluster();
    }

    __device__ const Tile& find_gradient(const Descent& kernel, const Maps& maps, const Grid& grid) {
        const auto count = static_cast<int>(ceil_div(kernel.x.nrow, Slab<T>::kDepth));
        const unsigned lane = threadIdx.x % kWarp;
        for (int k = 0; k < kStages && k < count; ++k) fetch(maps, grid, k);
        Sums sums;
        for (int k = 0; k < count; ++k) {
            filled_[k % kStages].wait(k / kStages);
            if (k == 0) prefetch_tile(kernel, grid);
            slabs_[k % kStages].add_to(sums);
            if (k > 0 && k - 1 + kStages < count) fetch(maps, grid, k - 1 + kStages);
            sums.wait();
            if (k + kStages < count && lane < kCluster) emptied_[k % kStages].arrive_in(lane);
        }
        hopper::arrive_in_cluster();
        __syncthreads();
        sums.each_pair([&](unsigned which, unsigned col, float2 pair) {
            *reinterpret_cast<float2*>(&gradient_[threadIdx.x / kWarp * 16 + Slab<T>::row_of(which)][col]) = pair;
        });
        __syncthreads();
        return gradient_;
    }

    /// A block must not end while a box that it asked for is on its way to the other.
    __device__ void close() { hopper::wait_for_cluster(); }

private:
    __device__ void fetch(const Maps& maps, const Grid& grid, int k) {
        if (threadIdx.x == 0) {
            Slab<T>& slab = slabs_[k % kStages];
            if (k >= kStages) emptied_[k % kStages].wait(k / kStages - 1);
            filled_[k % kStages].arrive_expecting(sizeof(slab.x) + sizeof(slab.error));
            slab.fetch(maps, k * Slab<T>::kDepth, grid.top(), grid.left(), static_cast<int>(blockIdx.x % kCluster),
                       filled_[k % kStages]);
        }
        __syncwarp();
    }

    union {
        Slab<T> slabs_[kStages];
        Tile gradient_;
    };
    Barrier filled_[kStages], emptied_[kStages];
};

template <class T>
__global__ void NERV_CLUSTER(kCluster) __launch_bounds__(kThreads, 2)
    descend_tiles(const __grid_constant__ Descent kernel, const __grid_constant__ Maps maps, const Grid grid) {
    if constexpr (!hopper::kHasWarpgroups) {
        __trap();
    } else {
        extern __shared__ __align__(1024) std::byte memory[];
        auto& pipeline = *reinterpret_cast<Pipeline<T>*>(memory);
        if (!grid.steps_bias()) pipeline.open();
        await_previous_kernel();
        if (grid.steps_bias()) return step_bias<T>(kernel, grid, *reinterpret_cast<Tile*>(memory));
        step_tile<T>(kernel, grid, pipeline.find_gradient(kernel, maps, grid));
        pipeline.close();
    }
}

template <class T>
bool try_tiles(const Descent& kernel) {
    const auto function = descend_tiles<T>;
    // Any other GPU runs this file's portable code, which has neither clusters nor warpgroup products.
    if (attributes_of(function).requiredClusterWidth != kCluster || kernel.x.nrow > kMaxDepth) return false;

    View error = kernel.error;
    const Index stride = round_up(error.nrow, Slab<float>::kDepth);
    const Scratch<float> transposed(std::is_same_v<T, float> ? error.ncol * stride : 0);
    if (transposed.get() != nullptr) {
        error = {transposed.get(), error.ncol, error.nrow, stride, Type::Float};
        launch(active_device(), kernels::Transpose{error, kernel.error});
    }
    const Maps maps{tensor_map(kernel.x, Slab<T>::kInputBox), tensor_map(error, Slab<T>::kErrorBox)};
    const Grid grid(kernel, kCluster);
    start_early(function, {grid.blocks, kThreads, sizeof(Pipeline<T>)}, kernel, maps, grid);
    return true;
}

}  // namespace

bool try_on_hopper(const Descent& kernel) {
    return kernel.x.type == Type::Float ? try_tiles<float>(kernel) : try_tiles<BFloat16>(kernel);
}

}  // namespace nerv::cuda::descent
