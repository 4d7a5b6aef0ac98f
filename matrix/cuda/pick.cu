#include "cuda/device/faults.h"
#include "cuda/launch.cuh"
#include "kernels/pick.h"

namespace nerv::cuda {
namespace {

template <class T>
__global__ void pick_elements(const kernels::Pick kernel, Fault* fault) {
    // With nothing to move, the indices are still checked.
    if (kernel.picked.size() == 0 && thread_number() < kernel.columns.count) {
        checked(kernel.columns, thread_number(), fault);
    }
    if (thread_number() >= kernel.picked.size()) return;
    const PackPlace<1> place(kernel.picked);
    const Index column = checked(kernel.columns, place.row * kernel.row_step + place.col * kernel.col_step, fault);
    T& picked = kernel.picked.row<T>(place.row)[place.col];
    T* whole = kernel.whole.row<T>(place.row);
    if (!kernel.put_back) {
        picked = column < 0 ? 0 : whole[column];
    } else if (column >= 0) {
        whole[column] = picked;
    }
}

void pick(const kernels::Pick& kernel) {
    const Index threads = std::max(kernel.picked.size(), kernel.columns.count);
    with_bits(kernel.whole.type, [&]<class T>() { start_each(pick_elements<T>, threads, kernel, fault_note()); });
}

template <class T>
__global__ void clear_outside(const kernels::KeepBand kernel) {
    const PackPlace<1> place(kernel.out);
    const Index diagonal = place.col - place.row;
    if (place.count > 0 && (diagonal < kernel.low || diagonal > kernel.high))
        kernel.out.row<T>(place.row)[place.col] = 0;
}

void keep_band(const kernels::KeepBand& kernel) {
    with_bits(kernel.out.type, [&]<class T>() { start_each(clear_outside<T>, kernel.out.size(), kernel); });
}

__global__ void visit_counts(const kernels::ListRises kernel) {
    if (thread_number() < kernel.counts.ncol) kernel.visit(thread_number());
}

void list_rises(const kernels::ListRises& kernel) { start_each(visit_counts, kernel.counts.ncol, kernel); }

const CudaKernels kRegistered(pick, keep_band, list_rises);

}  // namespace
}  // namespace nerv::cuda
