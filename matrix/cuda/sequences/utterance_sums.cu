#include <bit>

#include "cuda/device/brief_scratch.h"
#include "cuda/partial_sums.cuh"
#include "kernels/utterance_sums.h"

namespace nerv::cuda {
namespace {

using kernels::SumUtterances;

constexpr int kRowsAtOnce = 4;

// A block takes some columns of a share of one utterance. Its rows of threads take the frames in turn.
template <class T>
__global__ void sum_shares(const SumUtterances kernel, Index tiles, double* partials) {
    constexpr int kSize = kPackSize<T>;
    __shared__ double passed[kSize][kThreads];
    await_previous_kernel();
    const Index utterance = blockIdx.x / tiles;
    const Index col = ((blockIdx.x - utterance * tiles) * blockDim.x + threadIdx.x) * kSize;
    const Index count = kernel.in.ncol - col;
    const Index stop = count > 0 ? kernel.first_row(utterance, blockIdx.y + 1, gridDim.y) : 0;
    const bool squares = kernel.centres.data != nullptr;
    float centres[kSize];
#pragma unroll
    for (int e = 0; e < kSize; ++e)
        centres[e] = squares && e < count ? kernel.centres.row<float>(utterance)[col + e] : 0;

    double sums[kSize] = {};
    const Index down = blockDim.y;
    for (Index row = kernel.first_row(utterance, blockIdx.y, gridDim.y) + threadIdx.y; row < stop;
         row += kRowsAtOnce * down) {
        Pack<T, kSize> packs[kRowsAtOnce];
#pragma unroll
        for (int k = 0; k < kRowsAtOnce; ++k)
            packs[k] = Pack<T, kSize>::load(kernel.in.row<T>(min(row + k * down, stop - 1)) + col, count);
#pragma unroll
        for (int e = 0; e < kSize; ++e) {
            float sum = 0;
#pragma unroll
            for (int k = 0; k < kRowsAtOnce; ++k) {
                const float x = widen(packs[k].at[e]) - centres[e];
                if (row + k * down < stop) sum += squares ? x * x : x;
            }
            sums[e] += sum;
        }
    }

    const unsigned own = threadIdx.y * blockDim.x + threadIdx.x;
    for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
#pragma unroll
        for (int e = 0; e < kSize; ++e) {
            if (threadIdx.y >= half && threadIdx.y < 2 * half) passed[e][own] = sums[e];
        }
        __syncthreads();
#pragma unroll
        for (int e = 0; e < kSize; ++e) {
            if (threadIdx.y < half) sums[e] += passed[e][own + half * blockDim.x];
        }
    }
    double* out = partials + (blockIdx.y * kernel.out.nrow + utterance) * kernel.out.ncol + col;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
        if (threadIdx.y == 0 && e < count) out[e] = sums[e];
    }
}

template <class T>
void sum_as(const SumUtterances& kernel) {
    constexpr Index kBlocksEach = 12;
    const Index packs = ceil_div(kernel.in.ncol, kPackSize<T>);
    const unsigned across = std::bit_ceil(static_cast<unsigned>(std::min<Index>(packs, kWarp)));
    const unsigned down = kThreads / across;
    const Index tiles = ceil_div(packs, across);
    const Index room = kBlocksEach * multiprocessor_count() / (kernel.out.nrow * tiles);
    const Index shares = std::max<Index>(1, std::min(room, kernel.in.nrow / kernel.out.nrow / down / kRowsAtOnce));
    const BriefScratch<double> partials(shares * kernel.out.size());
    const dim3 grid(blocks_for(kernel.out.nrow * tiles, 1), blocks_for(shares, 1));
    start_early(sum_shares<T>, {grid, {across, down}}, kernel, tiles, partials.get());
    finish_partial_sums(kernel.out, partials.get(), shares);
}

void sum_utterances(const SumUtterances& kernel) {
    kernel.in.type == Type::Float ? sum_as<float>(kernel) : sum_as<BFloat16>(kernel);
}

const CudaKernels kRegistered(sum_utterances);

}  // namespace
}  // namespace nerv::cuda
