#include "kernels/distances.h"

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"
#include "kernels/real.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/linalg/distances.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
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

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(finish_distances));

}  // namespace
}  // namespace nerv::host
#endif
