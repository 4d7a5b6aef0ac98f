#include "host/linalg/elimination.h"

#include <atomic>

#include "core/matrix.h"
#include "host/copy.h"
#include "host/linalg/lapack.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/linalg/elimination.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

constexpr Index kPanelRows = 64;
constexpr int kRowsAtOnce = 6;
constexpr int kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

template <class T>
class Eliminating {
public:
    explicit Eliminating(const kernels::Lu& kernel)
        : a_(kernel.a), pivots_(kernel.pivots.row<int>(0)), status_(kernel.status.row<int>(0)) {}

    void run() const {
        *status_ = 0;
        factor(0);
        for (Index k = 0; k + kPanelRows < a_.nrow; k += kPanelRows) {
            const Index next = k + kPanelRows;
            const Index beyond = std::min(next + kPanelRows, a_.nrow);
            std::atomic<Index> untaken = beyond;
            run_tasks(threads_for((a_.nrow - beyond) * (a_.ncol - k) * 4), [&](Index task) {
                if (task == 0) {
                    update(k, next, beyond);
                    factor(next);
                }
                for (Index i = 0; (i = untaken.fetch_add(kTaken)) < a_.nrow;)
                    update(k, i, std::min(i + kTaken, a_.nrow));
            });
        }
        parallel_for(a_.nrow, a_.size(), [&](Index first, Index stop) {
            for (Index i = first; i < stop; ++i) swap_in(i, round_up(i + 1, kPanelRows), a_.nrow);
        });
    }

private:
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;

    static constexpr Index kLanes = hn::MaxLanes(D());
    static constexpr Index kStrip = kVectors * kLanes;
    static constexpr Index kTaken = 4 * kRowsAtOnce;

    // The panel at k from column k + j on, for the width of a strip. Two panels take turns.
    T* strip_of(Index k, Index j) const { return strips_.row<T>(k / kPanelRows % 2) + j * kPanelRows; }

    void swap_in(Index i, Index first, Index stop) const {
        T* row = a_.row<T>(i);
        for (Index j = first; j < stop; ++j) {
            if (const Index other = pivots_[j] - 1; other != j) std::swap(row[j], row[other]);
        }
    }

    // Its strips hold what lies right of the diagonal, and zeros.
    void factor(Index k) const {
        const View panel = a_.block(k, k, std::min(kPanelRows, a_.nrow - k), a_.ncol - k);
        const kernels::ColumnMajor<T> m(panel);
        int zero_at = 0;
        lapack::call<T>("getrf", &zero_at, m.nrow, m.ncol, m.data, m.stride, pivots_ + k);
        if (zero_at != 0 && *status_ == 0) *status_ = k + zero_at;
        for (Index p = 0; p < panel.nrow; ++p) {
            pivots_[k + p] += k;
            for (Index j = 0; j < panel.ncol; j += kLanes) {
                const V part = load_up_to(D(), panel.row<T>(p) + j, panel.ncol - j);
                const auto is_done = hn::FirstN(D(), std::clamp<Index>(p + 1 - j, 0, kLanes));
                hn::StoreU(hn::IfThenZeroElse(is_done, part), D(),
                           strip_of(k, j - j % kStrip) + p * kStrip + j % kStrip);
            }
        }
    }

    // A row's first elements, once final, are the multiples of the panel's rows that it loses.
    void update(Index k, Index first, Index stop) const {
        for (Index i = first; i < stop; ++i) swap_in(i, k, k + kPanelRows);
        const View rows = a_.block(first, k, stop - first, a_.ncol - k);
        HWY_ALIGN T multiples[kPanelRows][kPanelRows];
        for (Index j = 0; j < rows.ncol; j += kStrip) {
            const T* strip = strip_of(k, j);
            Index i = 0;
            for (; i + kRowsAtOnce <= rows.nrow; i += kRowsAtOnce)
                update_strip<kRowsAtOnce>(rows.block(i, 0, kRowsAtOnce, rows.ncol), j, strip, multiples + i);
            for (; i + 2 <= rows.nrow; i += 2) update_strip<2>(rows.block(i, 0, 2, rows.ncol), j, strip, multiples + i);
            if (i < rows.nrow) update_strip<1>(rows.block(i, 0, 1, rows.ncol), j, strip, multiples + i);
        }
    }

    template <int kRows>
    static HWY_NOINLINE void update_strip(const View rows, Index j, const T* strip, T (*multiples)[kPanelRows]) {
        V left[kRows][kVectors];
        const auto subtract = [&](Index p) NERV_INLINE_LAMBDA {
#pragma GCC unroll 6
            for (int r = 0; r < kRows; ++r) {
                const V multiple = hn::Set(D(), multiples[r][p]);
#pragma GCC unroll 4
                for (int v = 0; v < kVectors; ++v)
                    left[r][v] = hn::NegMulAdd(multiple, hn::LoadU(D(), strip + p * kStrip + v * kLanes), left[r][v]);
            }
        };
        const auto for_vectors = [&](const auto& visit) NERV_INLINE_LAMBDA {
#pragma GCC unroll 6
            for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
                for (int v = 0; v < kVectors; ++v) {
                    const Index at = std::min(j + v * kLanes, rows.ncol);
                    visit(left[r][v], rows.row<T>(r) + at, rows.ncol - at);
                }
            }
        };
        for_vectors([](V& part, T* at, Index count) NERV_INLINE_LAMBDA {
            part = load_up_to(D(), at, count);
            __builtin_prefetch(at + kStrip, 1, 2);
        });
        for (Index p = 0; p < std::min(j, kPanelRows); ++p) subtract(p);
        if (j < kPanelRows) {
#pragma GCC unroll 4
            for (int v = 0; v < kVectors; ++v) {
                const Index first = j + v * kLanes;
                for (Index p = first; p < first + kLanes; ++p) {
#pragma GCC unroll 6
                    for (int r = 0; r < kRows; ++r) hn::StoreU(left[r][v], D(), multiples[r] + first);
                    subtract(p);
                }
            }
        }
        for_vectors([](V& part, T* at, Index count) NERV_INLINE_LAMBDA { store_up_to(part, D(), at, count); });
    }

    const View a_;
    int* const pivots_;
    int* const status_;
    const Matrix storage_{kHost, type_of<T>(), 2, round_up(a_.ncol, kStrip) * kPanelRows};
    // Taking a view counts a use of the storage, which several threads must not do at once.
    const View strips_ = storage_.view();
};

void eliminate_all(const kernels::Lu& kernel) {
    if (kernel.a.type == Type::Float) return Eliminating<float>(kernel).run();
    Eliminating<double>(kernel).run();
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {

// Past these sizes the passes outgrow the caches, and OpenBLAS's deeper products win.
bool suits_elimination(const kernels::Lu& kernel) {
    constexpr Index kLeastSide = 128;
    const Index most = instruction_set() >= InstructionSet::avx512 ? 2048 : 1024;
    return instruction_set() != InstructionSet::baseline && kernel.a.nrow >= kLeastSide && kernel.a.nrow <= most;
}

void eliminate(const kernels::Lu& kernel) { NERV_DISPATCH(eliminate_all)(kernel); }

}  // namespace nerv::host
#endif
