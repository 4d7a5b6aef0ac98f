#include "kernels/layer_norm.h"

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/layer_norm.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::LayerNorm;

// Applies formulas along a row, a vector at a time. A formula takes the column that its vector starts at.
template <class T>
struct Row {
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;
    static constexpr Index kColumnsPerSum = 1024;

    Index ncol;

    HWY_INLINE V load(const T* row, Index j) const { return load_up_to(D(), row + j, ncol - j); }

    template <class Formula>
    HWY_INLINE double mean(Formula formula) const {
        double total = 0;
        for (Index first = 0; first < ncol; first += kColumnsPerSum) {
            V sum = hn::Zero(D());
            for (Index j = first; j < std::min(ncol, first + kColumnsPerSum); j += lanes(D())) {
                sum = sum + hn::IfThenElseZero(hn::FirstN(D(), std::min(ncol - j, lanes(D()))), formula(j));
            }
            total += hn::GetLane(hn::SumOfLanes(D(), sum));
        }
        return total / ncol;
    }

    template <class Formula>
    HWY_INLINE void write(T* out, Formula formula) const {
        for (Index j = 0; j < ncol; j += lanes(D())) store_up_to(formula(j), D(), out + j, ncol - j);
    }
};

template <class T>
void normalize_row(const LayerNorm& kernel, Index i) {
    using V = Row<T>::V;
    const Row<T> row{kernel.in.ncol};
    const T* x = kernel.in.row<T>(i);
    const T* gain = kernel.gain.row<T>(0);
    const T* other = kernel.other.row<T>(kernel.output == LayerNorm::values ? 0 : i);
    T* out = kernel.out.row<T>(i);

    // Measuring from one of the row's own values keeps the mean's rounding small beside their spread.
    const auto offset = [&](Index j) HWY_ATTR { return row.load(x, j) - constant<V>(x[0]); };
    const V mean = constant<V>(row.mean(offset));
    const auto centred = [&](Index j) HWY_ATTR { return offset(j) - mean; };
    const double variance = row.mean([&](Index j) HWY_ATTR { return centred(j) * centred(j); });
    const V scale = constant<V>(1 / std::sqrt(variance + kernel.epsilon));
    const auto z = [&](Index j) HWY_ATTR { return centred(j) * scale; };

    if (kernel.output == LayerNorm::values) {
        row.write(out, [&](Index j) HWY_ATTR { return hn::MulAdd(z(j), row.load(gain, j), row.load(other, j)); });
    } else if (kernel.output == LayerNorm::gain_terms) {
        row.write(out, [&](Index j) HWY_ATTR { return z(j) * row.load(other, j); });
    } else {
        const auto at_z = [&](Index j) HWY_ATTR { return row.load(other, j) * row.load(gain, j); };
        const V level = constant<V>(row.mean(at_z));
        const V slope = constant<V>(row.mean([&](Index j) HWY_ATTR { return at_z(j) * z(j); }));
        row.write(out, [&](Index j) HWY_ATTR { return (at_z(j) - level - z(j) * slope) * scale; });
    }
}

void layer_norm(const LayerNorm& kernel) {
    const auto one = kernel.in.type == Type::Double ? normalize_row<double> : normalize_row<float>;
    parallel_for(kernel.in.nrow, 3 * kernel.in.size(), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) one(kernel, i);
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(layer_norm));

}  // namespace
}  // namespace nerv::host
#endif
