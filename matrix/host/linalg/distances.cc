#include "kernels/distances.h"

#include "core/kernel.h"
#include "host/parallel.h"
#include "kernels/real.h"

namespace nerv::host {
namespace {

template <class T, bool kSquared>
void finish_row(const kernels::FinishDistances& kernel, Index i) {
    T* out = kernel.out.row<T>(i);
    const T own = kernel.a_norms.row<T>(0)[i];
    const T* others = kernel.b_norms.row<T>(0);
    const Index count = kernel.out.ncol;
    T cancelled = 0;
#pragma omp simd reduction(+ : cancelled)
    for (Index j = 0; j < count; ++j) {
        const T distance = kernels::FinishDistances::from_product(out[j], own + others[j], kSquared);
        cancelled += distance < 0 ? 1 : 0;
        out[j] = distance;
    }
    for (Index j = 0; cancelled > 0 && j < count; ++j) {
        if (out[j] < 0) out[j] = kernel.direct<T>(i, j);
    }
}

void finish_distances(const kernels::FinishDistances& kernel) {
    kernels::with_real(kernel.out.type, [&]<class T>() {
        const auto finish = kernel.squared ? finish_row<T, true> : finish_row<T, false>;
        parallel_for(kernel.out.nrow, 2 * kernel.out.size(), [&](Index first, Index stop) {
            for (Index i = first; i < stop; ++i) finish(kernel, i);
        });
    });
}

const HostKernels kRegistered(finish_distances);

}  // namespace
}  // namespace nerv::host
