#include "kernels/softmax.h"

#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"
#include "kernels/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/softmax.cc"
#include <hwy/foreach_target.h>

#include "host/rows.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Softmax;

constexpr Index kBandRows = 16;

// The sum of exp(x - top). The terms are kept in `out`, if that is given. Meanwhile a later row is fetched.
template <class C>
HWY_INLINE double sum_exponentials(C* out, const C* x, Index count, C top, const std::byte* upcoming) {
    const hn::ScalableTag<C> d;
    double total = 0;
    for (Index first = 0; first < count; first += kStageSize) {
        auto sum = hn::Zero(d);
        const auto add = [&](Index j, Index left) NERV_INLINE_LAMBDA {
            const auto term = exp(load_up_to(d, x + j, left, kLowest<C>) - hn::Set(d, top));
            sum = sum + term;
            __builtin_prefetch(upcoming + j * sizeof(C));
            if (out != nullptr) store_up_to(term, d, out + j, left);
        };
        const Index stop = std::min(count, first + kStageSize);
        Index j = first;
        for (; j + lanes(d) <= stop; j += lanes(d)) add(j, lanes(d));
        if (j < stop) add(j, stop - j);
        total += hn::GetLane(hn::SumOfLanes(d, sum));
    }
    return total;
}

// Each pass goes over several short rows, so that one row's sums need not be waited for. `in` and `out` hold C.
template <class C>
void softmax_band(const Softmax& kernel, Index first, const View& out, const View& in) {
    const hn::ScalableTag<C> d;
    const Index count = in.ncol;
    const bool labelled = kernel.output == Softmax::label_gradient;
    const bool logarithmic = kernel.output == Softmax::log_probabilities;
    C tops[kBandRows];
    C label_scores[kBandRows];
    double totals[kBandRows];
    for (Index i = 0; i < in.nrow; ++i) tops[i] = row_maximum(in.row<C>(i), count);
    for (Index i = 0; i < in.nrow && (labelled || kernel.argmax.data != nullptr); ++i) {
        const Index best = place_of_maximum(in.row<C>(i), count, tops[i]);
        if (kernel.argmax.data != nullptr) kernel.argmax.set(first + i, 0, best);
        if (!labelled) continue;
        label_scores[i] = in.row<C>(i)[kernel.labels[first + i]] - tops[i];
        kernel.scores.set(first + i, 1, Index{best == kernel.labels[first + i] ? 1 : 0});
    }
    for (Index i = 0; i < in.nrow; ++i) {
        const std::byte* upcoming = kernel.in.address(std::min(first + in.nrow + i, kernel.in.nrow - 1), 0);
        totals[i] = sum_exponentials(logarithmic ? nullptr : out.row<C>(i), in.row<C>(i), count, tops[i], upcoming);
    }
    for (Index i = 0; i < in.nrow; ++i) {
        C* y = out.row<C>(i);
        const C* x = logarithmic ? in.row<C>(i) : y;
        const auto top = hn::Set(d, tops[i]);
        const auto by = hn::Set(d, logarithmic ? static_cast<C>(std::log(totals[i])) : 1 / static_cast<C>(totals[i]));
        for (Index j = 0; j < count; j += lanes(d)) {
            const auto value = load_up_to(d, x + j, count - j);
            store_up_to(logarithmic ? value - top - by : value * by, d, y + j, count - j);
        }
        if (!labelled) continue;
        y[kernel.labels[first + i]] -= 1;
        kernel.scores.set(first + i, 0, label_scores[i] - std::log(totals[i]));
    }
}

template <class C>
void softmax_rows(const Softmax& kernel, Index first, Index stop) {
    const Index ncol = kernel.in.ncol;
    const Index height = std::clamp<Index>(kStageSize / ncol, 1, kBandRows);
    const bool converts = kernel.in.type != type_of<C>();
    const bool streams = !converts && is_worth_streaming(kernel.out) && kernel.out.data != kernel.in.data;
    std::vector<C> buffer(converts || streams ? height * ncol : 0);
    for (Index i = first; i < stop; i += height) {
        const Tile band{i, 0, std::min(height, stop - i), ncol};
        const View in = part_of(kernel.in, band);
        const View out = part_of(kernel.out, band);
        const View staged = view_of(buffer.data(), band.nrow, ncol);
        if (converts) copy_block(staged, in);
        softmax_band<C>(kernel, i, buffer.empty() ? out : staged, converts ? staged : in);
        if (converts) copy_block(out, staged);
        if (streams) stream_block(out, staged);
    }
    if (streams) end_streaming();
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

const HostKernels kRegistered(NERV_DISPATCH(softmax));

}  // namespace
}  // namespace nerv::host
#endif
