#include "cuda/speech/batch.cuh"
#include "kernels/cmvn.h"

namespace nerv::cuda {
namespace {

using kernels::Moments;
using kernels::Normalize;

// A block sums a strip of one utterance. A strip is one 32-byte sector of floats wide, so that even a single long
// utterance keeps several multiprocessors reading.
constexpr int kStripWidth = 8;
constexpr int kRowsAtOnce = 64;

template <class T>
__global__ void sum_strips(const Moments kernel, unsigned strips) {
    __shared__ double sums[kRowsAtOnce][kStripWidth];
    __shared__ double squares[kRowsAtOnce][kStripWidth];
    const auto [stats, in, first_row] = kernel.batch[blockIdx.x / strips];
    const unsigned x = threadIdx.x;
    const unsigned y = threadIdx.y;
    const Index col = Index{blockIdx.x % strips} * kStripWidth + x;
    double sum = 0;
    double square = 0;
#pragma unroll 8
    for (Index i = col < in.ncol ? y : in.nrow; i < in.nrow; i += kRowsAtOnce) {
        const double value = in.row<T>(i)[col];
        sum += value;
        square += value * value;
    }
    sums[y][x] = sum;
    squares[y][x] = square;
    __syncthreads();
    if (y > 0 || col >= stats.ncol) return;
    for (int other = 1; other < kRowsAtOnce; ++other) {
        sum += sums[other][x];
        square += squares[other][x];
    }
    stats.row<double>(0)[col] = col < in.ncol ? sum : static_cast<double>(in.nrow);
    stats.row<double>(1)[col] = square;
}

void moments(const Moments& kernel) {
    const kernels::Utterance& first = kernel.batch.first;
    const unsigned strips = blocks_for(first.out.ncol, kStripWidth);
    start(first.in.type == Type::Double ? sum_strips<double> : sum_strips<float>,
          blocks_for(kernel.batch.count * strips, 1), {kStripWidth, kRowsAtOnce}, kernel, strips);
}

// Apart from the elements, because a root and a division in double are slow on most GPUs.
__global__ void find_affines(const Normalize kernel, Normalize::Affine* affines) {
    const Index ncol = kernel.batch.first.in.ncol;
    const Index at = thread_number();
    if (at < kernel.batch.count * ncol) affines[at] = kernel.affine(at / ncol, at % ncol);
}

template <class T>
__global__ void apply_affines(const kernels::Batch batch, const Normalize::Affine* affines) {
    if (thread_number() >= BatchPlace::threads(batch)) return;
    const BatchPlace place(batch);
    const auto [out, in, first_row] = batch[place.number];
    const Normalize::Affine affine = affines[place.number * in.ncol + place.col];
    const T centred = in.row<T>(place.frame)[place.col] - static_cast<T>(affine.shift);
    out.row<T>(place.frame)[place.col] = centred * static_cast<T>(affine.scale);
}

void normalize(const Normalize& kernel) {
    const View& like = kernel.batch.first.in;
    const Scratch<Normalize::Affine> affines(kernel.batch.count * like.ncol);
    start_each(find_affines, kernel.batch.count * like.ncol, kernel, affines.get());
    start_each(like.type == Type::Double ? apply_affines<double> : apply_affines<float>,
               BatchPlace::threads(kernel.batch), kernel.batch, affines.get());
}

const CudaKernels kRegistered(moments, normalize);

}  // namespace
}  // namespace nerv::cuda
