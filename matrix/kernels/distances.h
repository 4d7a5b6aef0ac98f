#pragma once

#include <cmath>

#include "core/view.h"

namespace nerv::kernels {

/// Finishes the distances between the rows of `a` and of `b`, Float or Double. `out` holds -2 p q for each pair, and
/// the two rows of norms |p|^2 and |q|^2, where p and q are the rows less some common point.
struct FinishDistances {
    View out, a, b, a_norms, b_norms;
    bool squared;

    /// Negative where the three terms cancel, or are not finite. `direct` then has the answer.
    template <class T>
    static NERV_SHARED T from_product(T product, T norms, bool squared) {
        const T square = product + norms;
        const T distance = squared ? square : std::sqrt(square);
        return square > norms / 64 ? distance : -1;
    }

    template <class T>
    NERV_SHARED T direct(Index i, Index j) const {
        double square = 0;
        const T* p = a.row<T>(i);
        const T* q = b.row<T>(j);
#ifdef _OPENMP
#pragma omp simd simdlen(8) reduction(+ : square)
#endif
        for (Index k = 0; k < a.ncol; ++k) {
            const double difference = double{p[k]} - q[k];
            square += difference * difference;
        }
        return static_cast<T>(squared ? square : std::sqrt(square));
    }
};

}  // namespace nerv::kernels
