#include "kernels/softmax.h"

#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"
#include "kernels/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/softmax.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Softmax;

template <class C>
HWY_INLINE C row_maximum(const C* x, Index count) {
    const hn::ScalableTag<C> d;
    auto top = hn::Set(d, kLowest<C>);
    auto nans = hn::FirstN(d, 0);
    for (Index j = 0; j < count; j += lanes(d)) {
        const auto value = load_up_to(d, x + j, count - j, kLowest<C>);
        top = hn::Max(top, value);
        nans = either(nans, is_nan(value));
    }
    return hn::AllFalse(d, nans) ? hn::GetLane(hn::MaxOfLanes(d, top)) : C{NAN};
}

template <class C>
HWY_INLINE Index place_of_maximum(const C* x, Index count, C top) {
    const hn::ScalableTag<C> d;
    for (Index j = 0;; j += lanes(d)) {
        const auto value = load_up_to(d, x + j, count - j, kLowest<C>);
        const Index lane = hn::FindFirstTrue(d, either(value == hn::Set(d, top), is_nan(value)));
        if (lane >= 0) return j + lane;
    }
}

// The sum of exp(x - top). The terms are kept in `out`, if that is given.
template <class C>
HWY_INLINE double sum_exponentials(C* out, const C* x, Index count, C top) {
    const hn::ScalableTag<C> d;
    double total = 0;
    for (Index first = 0; first < count; first += kStageSize) {
        auto sum = hn::Zero(d);
        for (Index j = first; j < std::min(count, first + kStageSize); j += lanes(d)) {
            const auto term = exp(load_up_to(d, x + j, count - j, kLowest<C>) - hn::Set(d, top));
            sum = sum + term;
            if (out != nullptr) store_up_to(term, d, out + j, count - j);
        }
        total += hn::GetLane(hn::SumOfLanes(d, sum));
    }
    return total;
}

template <class C>
HWY_INLINE void softmax_row(const Softmax& kernel, Index i, C* out, const C* x) {
    const hn::ScalableTag<C> d;
    const Index count = kernel.in.ncol;
    const C top = row_maximum(x, count);
    if (kernel.argmax.data != nullptr) kernel.argmax.set(i, 0, place_of_maximum(x, count, top));

    if (kernel.output == Softmax::log_probabilities) {
        const auto log_total = hn::Set(d, static_cast<C>(std::log(sum_exponentials<C>(nullptr, x, count, top))));
        for (Index j = 0; j < count; j += lanes(d)) {
            store_up_to(load_up_to(d, x + j, count - j) - hn::Set(d, top) - log_total, d, out + j, count - j);
        }
        return;
    }

    const bool labelled = kernel.output == Softmax::label_gradient;
    const Index label = labelled ? kernel.labels[i] : 0;
    const C label_score = x[label] - top;
    if (labelled) kernel.scores.set(i, 1, Index{place_of_maximum(x, count, top) == label ? 1 : 0});
    const double total = sum_exponentials(out, x, count, top);
    const auto scale = hn::Set(d, 1 / static_cast<C>(total));
    for (Index j = 0; j < count; j += lanes(d))
        store_up_to(load_up_to(d, out + j, count - j) * scale, d, out + j, count - j);
    if (labelled) {
        out[label] -= 1;
        kernel.scores.set(i, 0, label_score - std::log(total));
    }
}

template <class C>
void softmax_rows(const Softmax& kernel, Index first, Index stop) {
    const Index ncol = kernel.in.ncol;
    const bool staged = kernel.in.type != type_of<C>();
    std::vector<C> buffer(staged ? ncol : 0);
    for (Index i = first; i < stop; ++i) {
        if (staged) copy_block(view_of(buffer.data(), 1, ncol), kernel.in.block(i, 0, 1, ncol));
        softmax_row(kernel, i, staged ? buffer.data() : kernel.out.row<C>(i),
                    staged ? buffer.data() : kernel.in.row<C>(i));
        if (staged) copy_block(kernel.out.block(i, 0, 1, ncol), view_of(buffer.data(), 1, ncol));
    }
}

void softmax(const Softmax& kernel) {
    require_valid(kernel.labels);
    const auto rows = kernel.in.type == Type::Double ? softmax_rows<double> : softmax_rows<float>;
    parallel_for(kernel.in.nrow, 4 * kernel.in.size(), [&](Index first, Index stop) { rows(kernel, first, stop); });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(+[](const kernels::Softmax& kernel) { NERV_DISPATCH(softmax)(kernel); });

}  // namespace
}  // namespace nerv::host
#endif
