#include "cuda/speech/batch.cuh"
#include "kernels/deltas.h"

namespace nerv::cuda {
namespace {

using kernels::Deltas;

template <class T>
__global__ void filter_elements(const Deltas kernel) {
    if (thread_number() >= BatchPlace::threads(kernel.batch)) return;
    const BatchPlace place(kernel.batch);
    const auto [out, in, first_row] = kernel.batch[place.number];
    const Index order = place.col / in.ncol;
    const Index col = place.col - order * in.ncol;
    T sum = 0;
    for (Index tap = 0; tap < kernel.filters.ncol; ++tap) {
        const T weight = kernel.filters.row<T>(order)[tap];
        if (weight != 0) sum += weight * in.row<T>(kernel.row_at(in, place.frame, tap))[col];
    }
    out.row<T>(place.frame)[place.col] = sum;
}

void deltas(const Deltas& kernel) {
    const auto filter = kernel.filters.type == Type::Double ? filter_elements<double> : filter_elements<float>;
    start_each(filter, BatchPlace::threads(kernel.batch), kernel);
}

const CudaKernels kRegistered(deltas);

}  // namespace
}  // namespace nerv::cuda
