// The weight gradient and the SGD step in one kernel. A block works out a tile of the gradient in shared memory, and
// then streams through its weights and velocities once.
#include "cuda/math.cuh"
#include "cuda/tile_product.cuh"
#include "kernels/descent.h"

namespace nerv::cuda {
namespace {

#include "kernels/elementwise_formulas.h"

using kernels::Descent;
using tile::kSide;
using Quad = Pack<float, 4>;

// Beyond this many rows the product dominates, and cuBLAS is quicker at it.
constexpr Index kMaxFloat32Depth = 512;
constexpr Index kMaxTensorDepth = 1024;
constexpr int kRowsInFlight = 4;

// The next four elements of one row of a parameter.
struct Stretch {
    Index i, j, count;
    Quad value, velocity;

    __device__ void load(const Descent::Parameter& parameter, Index row, Index col) {
        i = row;
        j = col;
        count = row < parameter.value.nrow ? parameter.value.ncol - col : 0;
        value = Quad::load(parameter.value.row<float>(i) + j, count);
        velocity = Quad::load(parameter.velocity.row<float>(i) + j, count);
    }

    __device__ void step(const Descent& kernel, const Descent::Parameter& parameter, Quad gradient, float rate) {
        Pack<BFloat16, 4> rounded;
#pragma unroll
        for (int e = 0; e < 4; ++e) {
            SgdStep::apply(value.at[e], velocity.at[e], gradient.at[e], rate, kernel.scale, kernel.momentum,
                           kernel.decay);
            rounded.at[e] = convert<BFloat16>(value.at[e]);
        }
        value.store(parameter.value.row<float>(i) + j, count);
        velocity.store(parameter.velocity.row<float>(i) + j, count);
        if (parameter.twin.data == nullptr) return;
        if (parameter.twin.type == Type::Float) return value.store(parameter.twin.row<float>(i) + j, count);
        rounded.store(parameter.twin.row<BFloat16>(i) + j, count);
    }
};

template <class Engine, class T>
__global__ void __launch_bounds__(kThreads, 2) descend_tiles(const __grid_constant__ Descent kernel) {
#if __CUDA_ARCH__ >= 800
    extern __shared__ __align__(128) std::byte memory[];
    __shared__ Quad bias_gradient[kSide / 4];
    auto& shared = *reinterpret_cast<tile::SharedMemory<T>*>(memory);
    const Index top = Index{blockIdx.y} * kSide;
    const Index left = Index{blockIdx.x} * kSide;
    // The bias's gradient is the column sums of the error. The blocks of the first row see all of it go by.
    const bool sums_bias = blockIdx.y == 0 && threadIdx.x < kSide;
    float column_sum = 0;

    tile::multiply<Engine>(shared, kernel.x, kernel.error, top, left, [&](const tile::Slab<T>& slab) {
        if (!sums_bias) return;
        float sum = 0;
#pragma unroll
        for (const auto& row : slab.b) sum += widen(row[threadIdx.x]);
        bias_gradient[threadIdx.x / 4].at[threadIdx.x % 4] = column_sum += sum;
    });

    const float rate = *kernel.rate;
    const unsigned lane = threadIdx.x % kWarp;
    constexpr int kWarps = kThreads / kWarp;
#pragma unroll 1
    for (unsigned first = threadIdx.x / kWarp; first < kSide; first += kWarps * kRowsInFlight) {
        Stretch stretches[kRowsInFlight];
#pragma unroll
        for (int k = 0; k < kRowsInFlight; ++k)
            stretches[k].load(kernel.weights, top + first + k * kWarps, left + 4 * lane);
#pragma unroll
        for (int k = 0; k < kRowsInFlight; ++k) {
            stretches[k].step(kernel, kernel.weights,
                              *reinterpret_cast<Quad*>(&shared.product[first + k * kWarps][4 * lane]), rate);
        }
    }
    if (blockIdx.y == 0 && threadIdx.x < kWarp) {
        Stretch stretch;
        stretch.load(kernel.bias, 0, left + 4 * lane);
        stretch.step(kernel, kernel.bias, bias_gradient[lane], rate);
    }
#endif
}

bool has_aligned_rows(const View& view) {
    return (reinterpret_cast<std::uintptr_t>(view.data) | (view.stride * size_of(view.type))) % 16 == 0;
}

template <class Engine, class T>
bool try_tiles(const Descent& kernel) {
    constexpr std::size_t kSharedBytes = sizeof(tile::SharedMemory<T>);
    const auto function = descend_tiles<Engine, T>;
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, function));
    if (attributes.ptxVersion < 80) return false;
    check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
    const cudaLaunchConfig_t config{.gridDim = {blocks_for(kernel.error.ncol, kSide), blocks_for(kernel.x.ncol, kSide)},
                                    .blockDim = kThreads,
                                    .dynamicSmemBytes = kSharedBytes,
                                    .stream = active_stream()};
    check(cudaLaunchKernelEx(&config, function, kernel));
    return true;
}

void descend(const Descent& kernel) {
    constexpr Index kMaxBlocksDown = 65535;
    const bool is_float32 = kernel.x.type == Type::Float && kernel.precision == Precision::fp32;
    if (kernel.x.nrow > (is_float32 ? kMaxFloat32Depth : kMaxTensorDepth) || kernel.x.ncol > kMaxBlocksDown * kSide)
        return;
    for (const View& view : {kernel.x, kernel.error, kernel.weights.value, kernel.weights.velocity}) {
        if (!has_aligned_rows(view)) return;
    }
    if (kernel.x.type == Type::BFloat16) {
        *kernel.done = try_tiles<tile::BFloat16Engine, BFloat16>(kernel);
    } else if (is_float32) {
        *kernel.done = try_tiles<tile::Float32Engine, float>(kernel);
    } else {
        *kernel.done = try_tiles<tile::Tf32Engine, float>(kernel);
    }
}

const CudaKernels kRegistered(descend);

}  // namespace
}  // namespace nerv::cuda
