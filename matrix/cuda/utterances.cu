// A thread writes one pack of a row.
#include "cuda/launch.cuh"
#include "kernels/utterances.h"

namespace nerv::cuda {
namespace {

template <class T>
using Place = PackPlace<kPackSize<T>>;

template <class T>
using Elements = Pack<T, kPackSize<T>>;

// Zeros for row -1.
template <class T>
__device__ Elements<T> read(const View& in, Index row, Index col, Index count) {
    return row < 0 ? Elements<T>{} : Elements<T>::load(in.row<T>(row) + col, count);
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

// `taps` has a row for each tap of each row of the output.
template <class T>
__global__ void unfold_packs(const kernels::Unfold kernel, const View taps) {
    const Place<T> at(taps);
    if (at.count == 0) return;
    const Index row = at.row / kernel.window.size;
    const Index tap = at.row - row * kernel.window.size;
    read<T>(kernel.in, kernel.source(row, tap), at.col, at.count)
        .store(kernel.out.row<T>(row) + tap * taps.ncol + at.col, at.count);
}

void unfold(const kernels::Unfold& kernel) {
    const View taps{.nrow = kernel.out.nrow * kernel.window.size, .ncol = kernel.in.ncol};
    with_bits(kernel.in.type, [&]<class T>() { start_each(unfold_packs<T>, Place<T>::threads(taps), kernel, taps); });
}

template <class T>
__global__ void fold_packs(const kernels::Fold kernel) {
    const Place<T> at(kernel.out);
    if (at.count == 0) return;
    Compute<T> sums[kPackSize<T>] = {};
    for (Index tap = 0; tap < kernel.window.size; ++tap) {
        const auto terms = read<T>(kernel.in, kernel.source(at.row, tap), tap * kernel.out.ncol + at.col, at.count);
#pragma unroll
        for (int k = 0; k < kPackSize<T>; ++k) sums[k] += widen(terms.at[k]);
    }
    Elements<T> result;
#pragma unroll
    for (int k = 0; k < kPackSize<T>; ++k) result.at[k] = convert<T>(sums[k]);
    result.store(kernel.out.row<T>(at.row) + at.col, at.count);
}

void fold(const kernels::Fold& kernel) {
    with_floating(kernel.in.type, [&]<class T>() { start_each(fold_packs<T>, Place<T>::threads(kernel.out), kernel); });
}

template <class T>
__global__ void mask_packs(const kernels::MaskBands kernel) {
    const Place<T> at(kernel.out);
    if (at.count == 0) return;
    const Index frame = at.row / kernel.lengths.count;
    const Index utterance = at.row - frame * kernel.lengths.count;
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

const CudaKernels kRegistered(zero_padding, unfold, fold, mask_bands);

}  // namespace
}  // namespace nerv::cuda
