#include "kernels/cumsum.h"

#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/cumsum.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

// Adds each row to `totals`, and writes those. `out` may be `in`.
template <class T>
HWY_INLINE void sum_down(const View out, const View in, Wide<T>* totals) {
    for (Index i = 0; i < in.nrow; ++i) {
        const T* terms = in.row<T>(i);
        T* sums = out.row<T>(i);
#pragma omp simd
        for (Index j = 0; j < in.ncol; ++j) {
            totals[j] = wrapping_add<Wide<T>>(totals[j], terms[j]);
            sums[j] = static_cast<T>(totals[j]);
        }
    }
}

template <class T>
void sum_cols(const View& out, const View& in, Index first, Index count) {
    std::vector<Wide<T>> totals(count);
    sum_down<T>(out.block(0, first, in.nrow, count), in.block(0, first, in.nrow, count), totals.data());
}

// Each addition waits for the last in its row, so rows are turned to lie side by side.
template <class T>
void sum_along(const View out, const View in, Index first, Index stop) {
    constexpr Index kRows = 16;
    constexpr Index kCols = 256;
    HWY_ALIGN T buffer[kCols * kRows];
    for (; first + kRows <= stop; first += kRows) {
        Wide<T> totals[kRows] = {};
        for (Index col = 0; col < in.ncol; col += kCols) {
            const Tile part{first, col, kRows, std::min(kCols, in.ncol - col)};
            const View turned = view_of(buffer, part.ncol, kRows);
            for (Index i = first; i < first + kRows; ++i) {
                for (Index j = col; j < col + part.ncol; j += 64 / sizeof(T)) __builtin_prefetch(out.row<T>(i) + j, 1);
            }
            transpose_block(turned, part_of(in, part));
            sum_down<T>(turned, turned, totals);
            transpose_block(part_of(out, part), turned);
        }
    }
    for (; first < stop; ++first) {
        Wide<T> total = 0;
        for (Index j = 0; j < in.ncol; ++j) {
            total = wrapping_add<Wide<T>>(total, in.row<T>(first)[j]);
            out.row<T>(first)[j] = static_cast<T>(total);
        }
    }
}

void cumulative_sum(const kernels::CumulativeSum& kernel) {
    const View& in = kernel.in;
    with_compute(in.type, [&]<class T>() {
        if (kernel.over == Over::rows) {
            return parallel_for(in.nrow, 2 * in.size(),
                                [&](Index first, Index stop) { sum_along<T>(kernel.out, in, first, stop); });
        }
        const Index strips = std::min(threads_for(in.size()), ceil_div(in.ncol, 64));
        run_tasks(strips, [&](Index k) {
            const Tile cols = share_of(0, in.ncol, k, strips);
            sum_cols<T>(kernel.out, in, cols.col, cols.ncol);
        });
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(cumulative_sum));

}  // namespace
}  // namespace nerv::host
#endif
