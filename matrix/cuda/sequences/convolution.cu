// The windows of a convolution that goes along the bins of each frame.
#include "kernels/convolution.h"

#include "cuda/launch.cuh"

namespace nerv::cuda {
namespace {

template <class T>
__global__ void unfold_columns(const kernels::UnfoldBins kernel) {
    const Index row = thread_number() / kernel.patches.ncol;
    if (row < kernel.planes.nrow) kernel.write<T>(row, thread_number() - row * kernel.patches.ncol);
}

void unfold_bins(const kernels::UnfoldBins& kernel) {
    with_bits(kernel.planes.type,
              [&]<class T>() { start_each(unfold_columns<T>, kernel.planes.nrow * kernel.patches.ncol, kernel); });
}

// A warp takes 32 channels, counted through all the rows. It reads across them, and writes along the bins of each.
template <class T>
__global__ void fold_channels(const kernels::FoldBins kernel) {
    __shared__ Compute<T> all_sums[kThreads / kWarp / 2][kWarp][kWarp + 1];
    auto& sums = all_sums[threadIdx.x / kWarp];
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    const kernels::Window window = kernel.window;
    const Index row = thread_number() / kernel.channels();
    const Index channel = thread_number() - row * kernel.channels();
    const bool exists = row < kernel.planes.nrow;
    const Index places = kernel.places();
    const T* patches = kernel.patches.row<T>(row * places) + channel * window.size;
    const Index plane = exists ? row * kernel.planes.stride + channel * kernel.bins : -1;
    for (Index first = 0; first < kernel.bins; first += kWarp) {
        const int count = static_cast<int>(min(kernel.bins - first, Index{kWarp}));
        for (int k = 0; k < count; ++k) sums[lane][k] = 0;
        for (Index tap = 0; tap < window.size && exists; ++tap) {
            const Index offset = tap * window.dilation - window.left - first;
            const Index stop = min(places, ceil_div(count - offset, window.stride));
#pragma unroll 4
            for (Index place = offset < 0 ? ceil_div(-offset, window.stride) : 0; place < stop; ++place) {
                sums[lane][place * window.stride + offset] += widen(patches[place * kernel.patches.stride + tap]);
            }
        }
        __syncwarp();
        for (int k = 0; k < kWarp; ++k) {
            const Index start = __shfl_sync(~0U, plane, k);
            if (start >= 0 && lane < count) kernel.planes.row<T>(0)[start + first + lane] = convert<T>(sums[k][lane]);
        }
        __syncwarp();
    }
}

void fold_bins(const kernels::FoldBins& kernel) {
    with_floating(kernel.planes.type, [&]<class T>() {
        start(fold_channels<T>, blocks_for(kernel.planes.nrow * kernel.channels(), kThreads / 2), kThreads / 2, kernel);
    });
}

const CudaKernels kRegistered(unfold_bins, fold_bins);

}  // namespace
}  // namespace nerv::cuda
