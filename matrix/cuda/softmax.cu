// One kernel, with a group of threads to a row. A row that fits the group's registers crosses memory once each way;
// a longer one is read again for each of the three passes.
#include "cuda/faults.h"
#include "cuda/group.cuh"
#include "cuda/math.cuh"
#include "kernels/reduce.h"
#include "kernels/softmax.h"

namespace nerv::cuda {
namespace {

using kernels::Softmax;

constexpr int kValuesPerThread = 16;
constexpr int kMaxGroup = 512;

// A thread's share of one stretch of a row.
template <class T>
struct Share {
    static constexpr int kSize = kPackSize<T>;
    using C = Compute<T>;

    Index first;
    C values[kValuesPerThread];

    // Packs go round the group, so that neighbouring threads read neighbouring bytes.
    static __device__ int offset(int k) { return (k / kSize * blockDim.x + threadIdx.x) * kSize + k % kSize; }

    __device__ int left_of(Index ncol) const { return static_cast<int>(min(ncol - first, Index{1} << 30)); }

    __device__ void load(const T* row, Index ncol, Index from) {
        first = from;
        const int left = left_of(ncol);
        Pack<T, kSize> packs[kValuesPerThread / kSize];
#pragma unroll
        for (int k = 0; k < kValuesPerThread; k += kSize) {
            packs[k / kSize] = Pack<T, kSize>::load(row + first + offset(k), left - offset(k));
        }
#pragma unroll
        for (int k = 0; k < kValuesPerThread; ++k) {
            values[k] = offset(k) < left ? widen(packs[k / kSize].at[k % kSize]) : kLowest<C>;
        }
    }

    __device__ void store(T* row, Index ncol) const {
#pragma unroll
        for (int k = 0; k < kValuesPerThread; k += kSize) {
            Pack<T, kSize> pack;
#pragma unroll
            for (int e = 0; e < kSize; ++e) pack.at[e] = convert<T>(values[k + e]);
            pack.store(row + first + offset(k), left_of(ncol) - offset(k));
        }
    }

    // Calls `visit(value, offset)` for each value.
    template <class Visit>
    __device__ void each(Visit visit) {
#pragma unroll
        for (int k = 0; k < kValuesPerThread; ++k) visit(values[k], offset(k));
    }
};

template <class T, Softmax::Output kOutput>
__global__ void __launch_bounds__(kMaxGroup) softmax_rows(const Softmax kernel, Fault* fault) {
    using C = Compute<T>;
    constexpr bool kLabelled = kOutput == Softmax::label_gradient;
    const Index i = group_number();
    const Index ncol = i < kernel.in.nrow ? kernel.in.ncol : 0;
    const Index stretch = blockDim.x * kValuesPerThread;
    const bool resident = ncol <= stretch;
    const T* in = kernel.in.row<T>(i);
    const Index label = kLabelled && ncol > 0 ? checked(kernel.labels, i, fault) : -1;
    Share<T> share;

    C top = kLowest<C>;
    for (Index first = 0; first < ncol; first += stretch) {
        share.load(in, ncol, first);
        share.each([&](C x, int) { top = larger(top, x); });
    }
    top = across_group(top, [](C a, C b) { return larger(a, b); });

    const bool wants_argmax = kLabelled || kernel.argmax.data != nullptr;
    Index best = kHighest<Index>;
    C label_score = 0;
    double total = 0;
    for (Index first = 0; first < ncol; first += stretch) {
        if (!resident) share.load(in, ncol, first);
        if (wants_argmax) {
            int nearest = kHighest<int>;
            share.each([&](C x, int offset) { nearest = x == top || is_nan(x) ? min(nearest, offset) : nearest; });
            if (nearest != kHighest<int>) best = min(best, first + nearest);
        }
        C sum = 0;
        share.each([&](C& x, int offset) {
            if (kLabelled && offset == label - first) label_score = x - top;
            const C term = exp(x - top);
            sum += term;
            if (kOutput != Softmax::log_probabilities) x = term;
        });
        total += sum;
    }
    total = across_group(total, [](double a, double b) { return a + b; });
    if (wants_argmax) best = across_group(best, [](Index a, Index b) { return min(a, b); });

    const C scale = 1 / static_cast<C>(total);
    const C log_total = log(static_cast<C>(total));
    for (Index first = 0; first < ncol; first += stretch) {
        if (!resident) share.load(in, ncol, first);
        share.each([&](C& x, int offset) {
            if (kOutput == Softmax::log_probabilities) {
                x = x - top - log_total;
            } else {
                x = (resident ? x : exp(x - top)) * scale;
                if (kLabelled) x = label < 0 ? 0 : (offset == label - first ? x - 1 : x);
            }
        });
        share.store(kernel.out.row<T>(i), ncol);
    }

    if (ncol == 0) return;
    if (threadIdx.x == 0 && kernel.argmax.data != nullptr) kernel.argmax.set(i, 0, best);
    if (kLabelled && threadIdx.x == max(label, Index{0}) / Share<T>::kSize % blockDim.x) {
        kernel.scores.set(i, 0, label < 0 ? 0 : label_score - log_total);
        kernel.scores.set(i, 1, best == label ? C{1} : C{0});
    }
}

void softmax(const Softmax& kernel) {
    const dim3 block = block_of_groups(ceil_div(kernel.in.ncol, kValuesPerThread), kMaxGroup);
    with_floating(kernel.in.type, [&]<class T>() {
        auto rows = softmax_rows<T, Softmax::probabilities>;
        if (kernel.output == Softmax::log_probabilities) rows = softmax_rows<T, Softmax::log_probabilities>;
        if (kernel.output == Softmax::label_gradient) rows = softmax_rows<T, Softmax::label_gradient>;
        start(rows, blocks_for(kernel.in.nrow, block.y), block, kernel, fault_note());
    });
}

const CudaKernels kRegistered(softmax);

}  // namespace
}  // namespace nerv::cuda
