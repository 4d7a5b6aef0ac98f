// Kernels that pick whole rows.
#include "cuda/device/faults.h"
#include "cuda/launch.cuh"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

__global__ void check_indices(const kernels::Indices indices, Fault* fault) {
    if (thread_number() < indices.count) checked(indices, thread_number(), fault);
}

template <class T>
__global__ void gather_packs(const kernels::GatherRows kernel, Fault* fault) {
    using Bytes = Pack<T, kPackSize<T>>;
    const PackPlace<kPackSize<T>> place(kernel.out);
    if (place.count == 0) return;
    const Index source = checked(kernel.rows, place.row, fault);
    const Bytes pack = source < 0 ? Bytes{} : Bytes::load(kernel.in.row<T>(source) + place.col, place.count);
    pack.store(kernel.out.row<T>(place.row) + place.col, place.count);
}

void gather_rows(const kernels::GatherRows& kernel) {
    if (kernel.out.ncol == 0) return start_each(check_indices, kernel.rows.count, kernel.rows, fault_note());
    with_bits(kernel.in.type, [&]<class T>() {
        start_each(gather_packs<T>, PackPlace<kPackSize<T>>::threads(kernel.out), kernel, fault_note());
    });
}

__global__ void set_ones(const kernels::OneHot kernel, Fault* fault) {
    const Index i = thread_number();
    if (i >= kernel.labels.count) return;
    if (const Index label = checked(kernel.labels, i, fault); label >= 0) kernel.out.set(i, label, 1.0F);
}

void one_hot(const kernels::OneHot& kernel) { start_each(set_ones, kernel.labels.count, kernel, fault_note()); }

template <class T>
__global__ void splice_elements(const kernels::Splice kernel) {
    const PackPlace<1> place(kernel.out);
    if (place.count == 0) return;
    const Index frame = place.col / kernel.in.ncol;
    const Index source = min(max(place.row - kernel.left + frame, Index{0}), kernel.in.nrow - 1);
    kernel.out.row<T>(place.row)[place.col] = kernel.in.row<T>(source)[place.col - frame * kernel.in.ncol];
}

void splice(const kernels::Splice& kernel) {
    with_bits(kernel.in.type, [&]<class T>() { start_each(splice_elements<T>, kernel.out.size(), kernel); });
}

const CudaKernels kRegistered(gather_rows, one_hot, splice);

}  // namespace
}  // namespace nerv::cuda
