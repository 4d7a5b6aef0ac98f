#include "cuda/early.cuh"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

constexpr int kTile = 64;
constexpr int kTileRowsAtOnce = kThreads / kTile;

// A tile passes through shared memory, so that both the reads and the writes run along rows.
template <class T>
__global__ void transpose_tiles(const View out, const View in, unsigned tiles_across) {
    // The extra column spreads a tile's columns over the banks.
    __shared__ T tile[kTile][kTile + 1];
    const Index top = Index{blockIdx.x / tiles_across} * kTile;
    const Index left = Index{blockIdx.x % tiles_across} * kTile;
    const auto height = static_cast<unsigned>(min(in.nrow - top, Index{kTile}));
    const auto width = static_cast<unsigned>(min(in.ncol - left, Index{kTile}));

    await_previous_kernel();
    T held[kTile / kTileRowsAtOnce];
#pragma unroll
    for (int k = 0; k < kTile / kTileRowsAtOnce; ++k) {
        const unsigned i = k * kTileRowsAtOnce + threadIdx.y;
        held[k] = i < height && threadIdx.x < width ? in.row<T>(top + i)[left + threadIdx.x] : T{};
    }
#pragma unroll
    for (int k = 0; k < kTile / kTileRowsAtOnce; ++k) tile[k * kTileRowsAtOnce + threadIdx.y][threadIdx.x] = held[k];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kTile / kTileRowsAtOnce; ++k) {
        const unsigned j = k * kTileRowsAtOnce + threadIdx.y;
        if (j < width && threadIdx.x < height) out.row<T>(left + j)[top + threadIdx.x] = tile[threadIdx.x][j];
    }
}

void transpose(const kernels::Transpose& kernel) {
    const unsigned across = blocks_for(kernel.in.ncol, kTile);
    const unsigned tiles = blocks_for(across * ceil_div(kernel.in.nrow, kTile), 1);
    with_bits(kernel.in.type, [&]<class T>() {
        start_early(transpose_tiles<T>, {tiles, dim3(kTile, kTileRowsAtOnce)}, kernel.out, kernel.in, across);
    });
}

template <class T>
__global__ void interleave_elements(const kernels::Interleave kernel) {
    const PackPlace<1> place(kernel.out);
    if (place.count == 0) return;
    const Index source = place.col / kernel.step + place.col % kernel.step * (kernel.in.ncol / kernel.step);
    kernel.out.row<T>(place.row)[place.col] = kernel.in.row<T>(place.row)[source];
}

void interleave(const kernels::Interleave& kernel) {
    with_bits(kernel.in.type, [&]<class T>() { start_each(interleave_elements<T>, kernel.out.size(), kernel); });
}

const CudaKernels kRegistered(transpose, interleave);

}  // namespace
}  // namespace nerv::cuda
