// Unless a kernel says otherwise, a thread writes one pack of a row.
#include <algorithm>
#include <bit>

#include "cuda/launch.cuh"
#include "cuda/math.cuh"
#include "kernels/utterances.h"

namespace nerv::cuda {
namespace {

#include "kernels/reduce_formulas.h"

template <class T>
using Place = PackPlace<kPackSize<T>>;

template <class T>
using Elements = Pack<T, kPackSize<T>>;

// Zeros for row -1.
template <class T>
__device__ Elements<T> read(const View& in, Index row, Index col, Index count) {
    return row < 0 ? Elements<T>{} : Elements<T>::load(in.row<T>(row) + col, count);
}

// One block. Each thread adds up a run of utterances, after the runs before it.
__global__ void find_starts(const kernels::Starts kernel) {
    __shared__ Index frames_in_run[kThreads];
    const Index run = ceil_div(kernel.lengths.count, kThreads);
    const Index first = threadIdx.x * run;
    const Index stop = min(first + run, kernel.lengths.count);
    Index row = 0;
    for (Index b = first; b < stop; ++b) row += kernel.frames_of(b);
    frames_in_run[threadIdx.x] = row;
    __syncthreads();
    if (first >= stop) return;
    row = 0;
    for (unsigned earlier = 0; earlier < threadIdx.x; ++earlier) row += frames_in_run[earlier];
    if (first == 0) kernel.out[0] = 0;
    for (Index b = first; b < stop; ++b) kernel.out[b + 1] = convert<std::int32_t>(row += kernel.frames_of(b));
}

void starts(const kernels::Starts& kernel) { start(find_starts, 1, kThreads, kernel); }

__global__ void map_rows(const kernels::RowMap kernel) {
    if (thread_number() < kernel.size) kernel.out[thread_number()] = convert<std::int32_t>(kernel.at(thread_number()));
}

void row_map(const kernels::RowMap& kernel) { start_each(map_rows, kernel.size, kernel); }

template <class T>
__global__ void take_packs(const kernels::TakeRows kernel) {
    const Place<T> at(kernel.out);
    if (at.count == 0) return;
    read<T>(kernel.in, kernel.source(at.row), at.col, at.count).store(kernel.out.row<T>(at.row) + at.col, at.count);
}

void take_rows(const kernels::TakeRows& kernel) {
    with_bits(kernel.in.type, [&]<class T>() { start_each(take_packs<T>, Place<T>::threads(kernel.out), kernel); });
}

constexpr unsigned kReducingThreads = 512;

// A block takes some columns of one utterance. Its rows of threads take the frames in turn, and then merge in pairs.
template <class Formula, class T>
__global__ void reduce_columns(const kernels::ReduceUtterances kernel, Index tiles) {
    using P = Partial<double, double>;
    __shared__ P partials[kReducingThreads];
    const Index utterance = blockIdx.x / tiles;
    const Index col = (blockIdx.x - utterance * tiles) * blockDim.x + threadIdx.x;
    const Index first = kernel.lengths.start(utterance);
    const Index frames = col < kernel.in.ncol ? kernel.lengths[utterance] : 0;
    P total = Formula::lift(Formula::template kNeutral<double>, 0.0);
#pragma unroll 4
    for (Index frame = threadIdx.y; frame < frames; frame += blockDim.y)
        total = Formula::merge(total, Formula::lift(double{kernel.in.row<T>(first + frame)[col]}, 0.0));

    P* own = partials + threadIdx.y * blockDim.x + threadIdx.x;
    for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
        if (threadIdx.y >= half && threadIdx.y < 2 * half) *own = total;
        __syncthreads();
        if (threadIdx.y < half) total = Formula::merge(total, own[half * blockDim.x]);
    }
    if (threadIdx.y == 0 && col < kernel.in.ncol)
        kernel.out.row<T>(utterance)[col] = static_cast<T>(Formula::template finish<double>(total.value, total.extra));
}

template <class Formula>
void reduce_with(const kernels::ReduceUtterances& kernel) {
    const unsigned across = std::bit_ceil(static_cast<unsigned>(std::min<Index>(kernel.in.ncol, kWarp)));
    const Index tiles = ceil_div(kernel.in.ncol, across);
    start(kernel.in.type == Type::Double ? reduce_columns<Formula, double> : reduce_columns<Formula, float>,
          blocks_for(kernel.lengths.count * tiles, 1), {across, kReducingThreads / across}, kernel, tiles);
}

void reduce_utterances(const kernels::ReduceUtterances& kernel) {
    switch (kernel.reduction) {
        case Reduction::min: return reduce_with<Minimum>(kernel);
        case Reduction::max: return reduce_with<Maximum>(kernel);
        case Reduction::logsumexp: return reduce_with<LogSumExp>(kernel);
        default: return reduce_with<Sum>(kernel);
    }
}

template <class T>
__global__ void zero_packs(const kernels::ZeroPadding kernel) {
    const Place<T> at(kernel.out);
    if (at.count == 0) return;
    const bool kept = kernel.keeps(at.row);
    if (kept && kernel.out.data == kernel.in.data) return;
    read<T>(kernel.in, kept ? at.row : -1, at.col, at.count).store(kernel.out.row<T>(at.row) + at.col, at.count);
}

void zero_padding(const kernels::ZeroPadding& kernel) {
    with_bits(kernel.in.type, [&]<class T>() { start_each(zero_packs<T>, Place<T>::threads(kernel.out), kernel); });
}

template <class T>
__global__ void mask_packs(const kernels::MaskBands kernel) {
    const Place<T> at(kernel.out);
    if (at.count == 0) return;
    const auto [utterance, frame] = kernel.lengths.place(at.row);
    auto pack = read<T>(kernel.in, frame < kernel.lengths[utterance] ? at.row : -1, at.col, at.count);
    for (Index number = 0; number < kernel.bands(); ++number) {
        const auto [first, stop] = kernel.band(utterance, number);
#pragma unroll
        for (int k = 0; k < kPackSize<T>; ++k) {
            const Index place = number < kernel.frame_bands ? frame : at.col + k;
            if (place >= first && place < stop) pack.at[k] = 0;
        }
    }
    pack.store(kernel.out.row<T>(at.row) + at.col, at.count);
}

void mask_bands(const kernels::MaskBands& kernel) {
    with_bits(kernel.in.type, [&]<class T>() { start_each(mask_packs<T>, Place<T>::threads(kernel.out), kernel); });
}

const CudaKernels kRegistered(starts, row_map, take_rows, reduce_utterances, zero_padding, mask_bands);

}  // namespace
}  // namespace nerv::cuda
