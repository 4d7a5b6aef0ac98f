#include "kernels/cmvn.h"

#include <vector>

#include "core/kernel.h"
#include "host/speech/batch.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/speech/cmvn.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Moments;
using kernels::Normalize;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_doubles(D d, const T* from, Index count) {
    if constexpr (std::is_same_v<T, double>) {
        return load_up_to(d, from, count);
    } else {
        return hn::PromoteTo(d, load_up_to(hn::Rebind<T, D>(), from, count));
    }
}

template <class T>
void sum_columns(const View& stats, const View& in) {
    // A strip of columns is summed in registers, over few enough rows that the next strip finds them in the cache.
    constexpr Index kRowsAtOnce = 64;
    const hn::ScalableTag<double> d;
    auto* sums = stats.row<double>(0);
    auto* squares = stats.row<double>(1);
    std::fill_n(sums, stats.ncol, 0.0);
    std::fill_n(squares, stats.ncol, 0.0);
    sums[in.ncol] = static_cast<double>(in.nrow);
    for (Index first = 0; first < in.nrow; first += kRowsAtOnce) {
        for (Index j = 0; j < in.ncol; j += lanes(d)) {
            auto sum = load_up_to(d, sums + j, in.ncol - j);
            auto square = load_up_to(d, squares + j, in.ncol - j);
            for (Index i = first; i < std::min(in.nrow, first + kRowsAtOnce); ++i) {
                const auto x = load_doubles(d, in.row<T>(i) + j, in.ncol - j);
                sum = sum + x;
                square = hn::MulAdd(x, x, square);
            }
            store_up_to(sum, d, sums + j, in.ncol - j);
            store_up_to(square, d, squares + j, in.ncol - j);
        }
    }
}

void moments(const Moments& kernel) {
    const kernels::Batch& batch = kernel.batch;
    const auto sum = batch.first.in.type == Type::Double ? sum_columns<double> : sum_columns<float>;
    Index cost = 0;
    for (Index number = 0; number < batch.count; ++number) cost += batch[number].in.size();
    parallel_for(batch.count, cost, [&](Index first, Index stop) {
        for (Index number = first; number < stop; ++number) sum(batch[number].out, batch[number].in);
    });
}

template <class T>
void normalize_rows(const Normalize& kernel, Index number, Index first, Index stop) {
    const hn::ScalableTag<T> d;
    const kernels::Utterance utterance = kernel.batch[number];
    const Index ncol = utterance.in.ncol;
    std::vector<T> shifts(round_up(ncol, lanes(d)));
    std::vector<T> scales(shifts.size());
    for (Index j = 0; j < ncol; ++j) {
        const Normalize::Affine affine = kernel.affine(number, j);
        shifts[j] = static_cast<T>(affine.shift);
        scales[j] = static_cast<T>(affine.scale);
    }
    for (Index i = first; i < stop; ++i) {
        for (Index j = 0; j < ncol; j += lanes(d)) {
            const auto centred = load_up_to(d, utterance.in.row<T>(i) + j, ncol - j) - hn::LoadU(d, &shifts[j]);
            store_up_to(centred * hn::LoadU(d, &scales[j]), d, utterance.out.row<T>(i) + j, ncol - j);
        }
    }
}

void normalize(const Normalize& kernel) {
    const View& like = kernel.batch.first.in;
    const auto rows = like.type == Type::Double ? normalize_rows<double> : normalize_rows<float>;
    parallel_rows(kernel.batch, kernel.batch.rows * like.ncol,
                  [&](Index number, Index first, Index stop) { rows(kernel, number, first, stop); });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(moments), NERV_DISPATCH(normalize));

}  // namespace
}  // namespace nerv::host
#endif
