// A group of threads to a row. Each pass after the first finds the row in the cache.
#include "cuda/group.cuh"
#include "kernels/layer_norm.h"

namespace nerv::cuda {
namespace {

using kernels::LayerNorm;

constexpr Index kValuesPerThread = 8;
constexpr Index kMaxGroup = 512;

template <class T>
__global__ void normalize_rows(const __grid_constant__ LayerNorm kernel) {
    // A group past the last row must still take part in the sums.
    const Index i = min(group_number(), kernel.in.nrow - 1);
    const Index ncol = kernel.in.ncol;
    const T* x = kernel.in.row<T>(i);
    const T* gain = kernel.gain.row<T>(0);
    const T* other = kernel.other.row<T>(kernel.output == LayerNorm::values ? 0 : i);
    const auto mean_of = [&](auto formula) {
        T sum = 0;
        for (Index j = threadIdx.x; j < ncol; j += blockDim.x) sum += formula(j);
        return across_group(sum, [](T a, T b) { return a + b; }) / static_cast<T>(ncol);
    };
    const auto write = [&](auto formula) {
        if (i != group_number()) return;
        for (Index j = threadIdx.x; j < ncol; j += blockDim.x) kernel.out.row<T>(i)[j] = formula(j);
    };

    // Measuring from one of the row's own values keeps the mean's rounding small beside their spread.
    const T origin = x[0];
    const T mean = mean_of([&](Index j) { return x[j] - origin; });
    const auto centred = [&](Index j) { return x[j] - origin - mean; };
    const T variance = mean_of([&](Index j) { return centred(j) * centred(j); });
    const T scale = 1 / sqrt(variance + static_cast<T>(kernel.epsilon));
    const auto z = [&](Index j) { return centred(j) * scale; };

    if (kernel.output == LayerNorm::values) {
        write([&](Index j) { return z(j) * gain[j] + other[j]; });
    } else if (kernel.output == LayerNorm::gain_terms) {
        write([&](Index j) { return z(j) * other[j]; });
    } else {
        const auto at_z = [&](Index j) { return other[j] * gain[j]; };
        const T level = mean_of(at_z);
        const T slope = mean_of([&](Index j) { return at_z(j) * z(j); });
        write([&](Index j) { return (at_z(j) - level - z(j) * slope) * scale; });
    }
}

void layer_norm(const LayerNorm& kernel) {
    const dim3 block = block_of_groups(ceil_div(kernel.in.ncol, kValuesPerThread), kMaxGroup);
    start(kernel.in.type == Type::Double ? normalize_rows<double> : normalize_rows<float>,
          blocks_for(kernel.in.nrow, block.y), block, kernel);
}

const CudaKernels kRegistered(layer_norm);

}  // namespace
}  // namespace nerv::cuda
