#include "kernels/deltas.h"

#include "core/kernel.h"
#include "host/speech/batch.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/speech/deltas.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Deltas;

template <class T>
HWY_INLINE void filter_row(const Deltas& kernel, const T* weights, T* out, const View& in, Index frame) {
    const hn::ScalableTag<T> d;
    for (Index j = 0; j < in.ncol; j += lanes(d)) {
        auto sum = hn::Zero(d);
        for (Index tap = 0; tap < kernel.filters.ncol; ++tap) {
            if (weights[tap] == 0) continue;
            const auto x = load_up_to(d, in.row<T>(kernel.row_at(in, frame, tap)) + j, in.ncol - j);
            sum = hn::MulAdd(hn::Set(d, weights[tap]), x, sum);
        }
        store_up_to(sum, d, out + j, in.ncol - j);
    }
}

template <class T>
void filter_rows(const Deltas& kernel, Index number, Index first, Index stop) {
    const auto [out, in, first_row] = kernel.batch[number];
    for (Index frame = first; frame < stop; ++frame) {
        for (Index order = 0; order < kernel.filters.nrow; ++order) {
            filter_row(kernel, kernel.filters.row<T>(order), out.row<T>(frame) + order * in.ncol, in, frame);
        }
    }
}

void deltas(const Deltas& kernel) {
    const auto rows = kernel.filters.type == Type::Double ? filter_rows<double> : filter_rows<float>;
    parallel_rows(kernel.batch, kernel.batch.rows * kernel.batch.first.out.ncol * kernel.reach(),
                  [&](Index number, Index first, Index stop) { rows(kernel, number, first, stop); });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(deltas));

}  // namespace
}  // namespace nerv::host
#endif
