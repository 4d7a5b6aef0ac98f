#include "host/linalg/substitution.h"

#include <memory>

#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/linalg/substitution.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 2, kRowsAtOnce = 4;

// One unknown of several right-hand sides.
template <class T>
struct Unknown {
    hn::Vec<hn::ScalableTag<T>> parts[kVectors];
};

// Finds the unknowns of some rows, from `first` on, once those before them are known. The lower triangle is gone
// through downwards. The upper one is gone through upwards, and its diagonal is 1.
template <int kRows, int kStep, class T>
void solve_rows(Unknown<T>* x, const View& lu, Index first) {
    const hn::ScalableTag<T> d;
    Unknown<T> left[kRows];
    const auto subtract = [&](int i, Index known) NERV_INLINE_LAMBDA {
        const auto factor = hn::Set(d, lu.row<T>(first + i * kStep)[known]);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v)
            left[i].parts[v] = hn::NegMulAdd(factor, x[known].parts[v], left[i].parts[v]);
    };
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) left[i] = x[first + i * kStep];
    for (Index known = kStep > 0 ? 0 : lu.nrow - 1; known != first; known += kStep) {
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) subtract(i, known);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
        const Index row = first + i * kStep;
        for (Index known = first; known != row; known += kStep) subtract(i, known);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v)
            x[row].parts[v] = kStep > 0 ? left[i].parts[v] / hn::Set(d, lu.row<T>(row)[row]) : left[i].parts[v];
    }
}

template <int kStep, class T>
void solve_triangle(Unknown<T>* x, const View& lu) {
    const auto row_after = [&](Index done) { return kStep > 0 ? done : lu.nrow - 1 - done; };
    Index done = 0;
    for (; done + kRowsAtOnce <= lu.nrow; done += kRowsAtOnce) solve_rows<kRowsAtOnce, kStep>(x, lu, row_after(done));
    for (; done < lu.nrow; ++done) solve_rows<1, kStep>(x, lu, row_after(done));
}

// LAPACK has factored the transpose, so the swaps come last.
template <class T>
void solve_some(const kernels::LuSolve& kernel, Index first, Index stop) {
    constexpr Index kTogether = sizeof(Unknown<T>) / sizeof(T);
    const Index side = kernel.lu.nrow;
    const int* pivots = kernel.pivots.row<int>(0);
    const auto x = std::make_unique<Unknown<T>[]>(side);
    for (; first < stop; first += kTogether) {
        const View rows = kernel.rows.block(first, 0, std::min(kTogether, stop - first), side);
        const View turned{x.get(), side, rows.nrow, kTogether, rows.type};
        transpose_block(turned, rows);
        solve_triangle<1>(x.get(), kernel.lu);
        solve_triangle<-1>(x.get(), kernel.lu);
        for (Index row = side - 1; row >= 0; --row) std::swap(x[row], x[pivots[row] - 1]);
        transpose_block(rows, turned);
    }
}

void solve_all(const kernels::LuSolve& kernel) {
    const auto solve = kernel.lu.type == Type::Float ? solve_some<float> : solve_some<double>;
    parallel_for(kernel.rows.nrow, kernel.rows.size() * (kernel.lu.nrow + 16) / 8,
                 [&](Index first, Index stop) { solve(kernel, first, stop); });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {

// Fewer would leave most lanes idle. A larger system is mostly products, which OpenBLAS blocks for the cache.
bool suits_substitution(const kernels::LuSolve& kernel) {
    constexpr Index kLeastRightHandSides = 16;
    constexpr Index kMostUnknowns = 1024;
    return !kernel.transposed && kernel.rows.nrow >= kLeastRightHandSides && kernel.lu.nrow <= kMostUnknowns;
}

void substitute(const kernels::LuSolve& kernel) { NERV_DISPATCH(solve_all)(kernel); }

}  // namespace nerv::host
#endif
