// One kernel, with a group of threads to a row. A row that fits the group's registers crosses memory once each way;
// a longer one is read again for each of the three passes.
#include "cuda/device/faults.h"
#include "cuda/early.cuh"
#include "cuda/group.cuh"
#include "cuda/math.cuh"
#include "kernels/reduce.h"
#include "kernels/softmax.h"

namespace nerv::cuda {
namespace {

using kernels::Softmax;

constexpr int kValuesPerThread = 16;
constexpr int kMaxGroup = 512;
// Turing's multiprocessors hold 1024 threads, and all others at least 1536.
#if __CUDA_ARCH__ == 750
constexpr int kResidentGroups = 2;
#else
constexpr int kResidentGroups = 3;
#endif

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

// A thread's part in the three passes over one row.
template <class T, Softmax::Output kOutput, bool kResident>
class RowPasses {
public:
    __device__ RowPasses(const Softmax& kernel, Fault* fault)
        : kernel_(kernel),
          ncol_(group_number() < kernel.in.nrow ? kernel.in.ncol : 0),
          label_(kLabelled && ncol_ > 0 ? checked(kernel.labels, group_number(), fault) : -1) {
        if (kResident) share_.load(kernel.in.row<T>(group_number()), ncol_, 0);
    }

    // This maximum passes over NaNs, which spoil the sum anyway.
    __device__ void find_top() {
        for_stretches([&] { share_.each([&](C x, int) { top_ = fmax(top_, x); }); });
        top_ = across_group(top_, [](C a, C b) { return fmax(a, b); });
    }

    __device__ void find_total() {
        std::conditional_t<kResident, C, double> total = 0;
        for_stretches([&] {
            if (wants_argmax()) share_.each([&](C x, int offset) { consider_for_argmax(x, offset); });
            C sum = 0;
            share_.each([&](C& x, int offset) {
                if (is_label(offset)) label_score_ = x - top_;
                const C term = exp(x - top_);
                sum += term;
                if (kOutput != Softmax::log_probabilities) x = term;
            });
            total += sum;
        });
        total_ = static_cast<C>(across_group(total, [](auto a, auto b) { return a + b; }));
    }

    __device__ void write_row() {
        const C scale = 1 / total_;
        const C log_total = log(total_);
        for_stretches([&] {
            share_.each([&](C& x, int offset) {
                x = kOutput == Softmax::log_probabilities ? x - top_ - log_total : term_of(x) * scale;
                if (is_label(offset)) x -= 1;
                if (kLabelled && label_ < 0) x = 0;
            });
            share_.store(kernel_.out.row<T>(group_number()), ncol_);
        });
    }

    __device__ void write_scores() {
        if (!wants_argmax()) return;
        const Index best = across_group(best_, [](Index a, Index b) { return min(a, b); }) % kNotNan;
        if (ncol_ == 0) return;
        if (threadIdx.x == 0 && kernel_.argmax.data != nullptr) kernel_.argmax.set(group_number(), 0, best);
        if (kLabelled && threadIdx.x == max(label_, Index{0}) / Share<T>::kSize % blockDim.x) {
            kernel_.scores.set(group_number(), 0, label_ < 0 ? 0 : label_score_ - log(total_));
            kernel_.scores.set(group_number(), 1, best == label_ ? C{1} : C{0});
        }
    }

private:
    using C = Compute<T>;
    static constexpr bool kLabelled = kOutput == Softmax::label_gradient;
    // Where a NaN lies ranks before where the maximum does, so one minimum finds whichever counts.
    static constexpr Index kNotNan = Index{1} << 60;

    template <class Visit>
    __device__ void for_stretches(Visit visit) {
        if constexpr (kResident) {
            visit();
        } else {
            for (Index first = 0; first < ncol_; first += blockDim.x * kValuesPerThread) {
                share_.load(kernel_.in.row<T>(group_number()), ncol_, first);
                visit();
            }
        }
    }

    __device__ void consider_for_argmax(C x, int offset) {
        if (!(x < top_)) best_ = min(best_, share_.first + offset + (is_nan(x) ? 0 : kNotNan));
    }

    __device__ bool wants_argmax() const { return kLabelled || kernel_.argmax.data != nullptr; }
    __device__ bool is_label(int offset) const { return kLabelled && offset == label_ - share_.first; }
    __device__ C term_of(C x) const { return kResident ? x : exp(x - top_); }

    const Softmax& kernel_;
    Index ncol_;
    Index label_;
    Share<T> share_;
    C top_ = kLowest<C>;
    C total_ = 0;
    C label_score_ = 0;
    Index best_ = kHighest<Index>;
};

template <class T, Softmax::Output kOutput, bool kResident>
__global__ void __launch_bounds__(kMaxGroup, sizeof(T) <= 4 && kResident ? kResidentGroups : 1)
    softmax_rows(const __grid_constant__ Softmax kernel, Fault* fault) {
    await_previous_kernel();
    RowPasses<T, kOutput, kResident> row(kernel, fault);
    row.find_top();
    row.find_total();
    row.write_row();
    row.write_scores();
}

template <class T, bool kResident>
void start_rows(const Softmax& kernel, dim3 block) {
    auto rows = softmax_rows<T, Softmax::probabilities, kResident>;
    if (kernel.output == Softmax::log_probabilities) rows = softmax_rows<T, Softmax::log_probabilities, kResident>;
    if (kernel.output == Softmax::label_gradient) rows = softmax_rows<T, Softmax::label_gradient, kResident>;
    start_early(rows, {blocks_for(kernel.in.nrow, block.y), block}, kernel, fault_note());
}

void softmax(const Softmax& kernel) {
    const Index threads = ceil_div(kernel.in.ncol, kValuesPerThread);
    const dim3 block = block_of_groups(threads, kMaxGroup);
    with_floating(kernel.in.type, [&]<class T>() {
        threads <= kMaxGroup ? start_rows<T, true>(kernel, block) : start_rows<T, false>(kernel, block);
    });
}

const CudaKernels kRegistered(softmax);

}  // namespace
}  // namespace nerv::cuda
