#include "host/linalg/householder.h"

#include "core/matrix.h"
#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/linalg/householder.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

constexpr int kRowsAtOnce = 4;
// Whole vectors and whole groups of rows, on every instruction set.
constexpr Index kBlock = 16;

Index block_of(Index i) { return i / kBlock * kBlock; }

// I - scale u u', which turns a vector into (length, 0, 0, ...).
template <class T>
struct Reflection {
    T length, scale;
};

// Vectors are zero before the part that is being reduced, and after the matrix, so loops run over whole blocks.
template <class T>
class Reducing {
public:
    explicit Reducing(const DiagonalForm& form) : form_(form) {
        for (Index i = 0; i < nrow_; ++i) set_multiple(row(i), form.a.row<T>(i), 1 / unit_, form.a.ncol);
    }

    void to_three_diagonals() {
        // A block on the diagonal is kept whole.
        for (Index i = 0; i < nrow_; ++i) {
            for (Index j = block_of(i); j < i; ++j) row(i)[j] = row(j)[i];
        }
        // The matrix has yet to lose v w' + w v', of the last reflection, as p is multiplied out for that of u.
        auto [v, w, u, p] = std::array{spare(0), spare(1), spare(2), spare(3)};
        for (Index k = 0; k < nrow_; ++k) {
            T* own = row(k);
            const Index first = block_of(k);
            add_multiple(own, w, -v[k], first);
            add_multiple(own, v, -w[k], first);
            v[k] = w[k] = 0;
            diagonal_[k] = own[k] * unit_;
            if (k + 1 == nrow_) break;
            const auto [length, scale] = reflect(u, own, k + 1, nrow_);
            beside_[k] = length * unit_;
            scales_[k] = scale;
            std::copy(u + k + 1, u + nrow_, form_.a.row<T>(k) + k + 1);

            std::fill(p + first, p + width_, 0);
            for (Index i = group_of(k + 1); i < nrow_; i += kRowsAtOnce) {
                const Terms terms{v + i, w, w + i, v, u + i, u};
                const Index beyond = block_of(i) + kBlock;
                Dots dots = no_dots();
                update<true, false>(i, block_of(i), beyond, terms, p, dots);
                update<true, true>(i, beyond, width_, terms, p, dots);
                for (int r = 0; r < kRowsAtOnce; ++r) p[i + r] += total(dots[r]);
            }
            std::fill(p + first, p + k + 1, 0);
            set_multiple(p + first, p + first, scale, width_ - first);
            add_multiple(p, u, -scale / 2 * dot(p, u, first), first);
            std::swap(v, u);
            std::swap(w, p);
        }
    }

    void to_two_diagonals() {
        // Row i has yet to lose v[i] x, of the last reflection across the rows, as it loses y[i] u for that along them.
        // That leaves `heads` to reflect next, and z, the sum of the rows times those, gives its x without another
        // pass.
        auto [u, y, v, x, heads, z] = std::array{spare(0), spare(1), spare(2), spare(3), spare(4), spare(5)};
        for (Index k = 0; k < nrow_; ++k) {
            const Index first = block_of(k);
            add_multiple(row(k), x, -v[k], first);
            const auto [length, scale] = reflect(u, row(k), k, form_.a.ncol);
            diagonal_[k] = length * unit_;
            scales_[k] = scale;
            std::copy(u + k, u + form_.a.ncol, form_.a.row<T>(k) + k);
            v[k] = y[k] = heads[k] = 0;
            if (k + 1 == nrow_) break;

            const T x_along_u = dot(x, u, first);
            std::fill(z + first, z + width_, 0);
            for (Index i = group_of(k + 1); i < nrow_; i += kRowsAtOnce) {
                Dots dots = dots_with(u, i, first);
                for (Index r = std::max(i, k + 1); r < i + kRowsAtOnce; ++r) {
                    y[r] = scale * (total(dots[r - i]) - v[r] * x_along_u);
                    heads[r] = row(r)[k] - v[r] * x[k] - y[r];
                }
                update<false, true>(i, first, width_, {v + i, x, y + i, u, heads + i, nullptr}, z, dots);
            }
            const Reflection<T> across = reflect(v, heads, k + 1, nrow_);
            beside_[k] = across.length * unit_;
            right_scales_[k] = across.scale;
            for (Index i = k + 1; i < nrow_; ++i) form_.a.row<T>(i)[k] = v[i];
            add_multiple(z, row(k + 1), -across.length, first);
            const T factor = across.scale == 0 ? 0 : across.scale / (heads[k + 1] - across.length);
            set_multiple(x + first, z + first, factor, width_ - first);
        }
        right_scales_[nrow_ - 1] = 0;
    }

private:
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;
    using Dots = std::array<V, kRowsAtOnce>;

    // Row r of a group loses a_times[r] a + b_times[r] b. Then it is weighted for a sum, and multiplied by `across`.
    struct Terms {
        const T *a_times, *a, *b_times, *b, *weights, *across;
    };

    static constexpr Index kSpares = 6;

    static Index group_of(Index i) { return i / kRowsAtOnce * kRowsAtOnce; }
    static HWY_INLINE T total(V parts) { return hn::GetLane(hn::SumOfLanes(D(), parts)); }
    static HWY_INLINE Dots no_dots() { return {hn::Zero(D()), hn::Zero(D()), hn::Zero(D()), hn::Zero(D())}; }

    T* row(Index i) const { return work_.row<T>(i); }
    T* spare(Index k) const { return row(work_.nrow - kSpares + k); }

    static void set_multiple(T* out, const T* in, T factor, Index count) {
#pragma omp simd
        for (Index j = 0; j < count; ++j) out[j] = in[j] * factor;
    }

    void add_multiple(T* out, const T* in, T factor, Index first) const {
#pragma omp simd
        for (Index j = first; j < width_; ++j) out[j] += in[j] * factor;
    }

    T dot(const T* a, const T* b, Index first) const {
        V sum = hn::Zero(D());
        for (Index j = first; j < width_; j += lanes(D()))
            sum = hn::MulAdd(hn::LoadU(D(), a + j), hn::LoadU(D(), b + j), sum);
        return total(sum);
    }

    // Sets u, which begins with 1 at `first`. A tail that is far below rounding counts as zero, or its squares would
    // underflow.
    Reflection<T> reflect(T* u, const T* x, Index first, Index stop) const {
        constexpr T kNegligible = std::numeric_limits<T>::epsilon() * std::numeric_limits<T>::epsilon();
        std::fill(u, u + first + 1, 0);
        std::copy(x + first + 1, x + stop, u + first + 1);
        const T head = x[first];
        const T tail = std::sqrt(dot(u, u, block_of(first)));
        const bool is_needed = tail > kNegligible;
        const T length = is_needed ? -std::copysign(std::hypot(head, tail), head) : head;
        set_multiple(u + first, u + first, is_needed ? 1 / (head - length) : 0, stop - first);
        u[first] = 1;
        return {length, is_needed ? (length - head) / length : 0};
    }

    HWY_INLINE Dots dots_with(const T* vector, Index i, Index first) const {
        const View rows = work_.block(i, 0, kRowsAtOnce, width_);
        Dots dots = no_dots();
        for (Index j = first; j < rows.ncol; j += lanes(D())) {
            const V part = hn::LoadU(D(), vector + j);
#pragma GCC unroll 4
            for (int r = 0; r < kRowsAtOnce; ++r)
                dots[r] = hn::MulAdd(hn::LoadU(D(), rows.row<T>(r) + j), part, dots[r]);
        }
        return dots;
    }

    template <bool kDots, bool kSums>
    HWY_INLINE void update(Index i, Index first, Index stop, const Terms terms, T* sums, Dots& dots) const {
        const D d;
        const View rows = work_.block(i, 0, kRowsAtOnce, width_);
        V a_times[kRowsAtOnce];
        V b_times[kRowsAtOnce];
        V weights[kRowsAtOnce];
#pragma GCC unroll 4
        for (int r = 0; r < kRowsAtOnce; ++r) {
            a_times[r] = hn::Set(d, terms.a_times[r]);
            b_times[r] = hn::Set(d, terms.b_times[r]);
            weights[r] = hn::Set(d, terms.weights[r]);
        }
        for (Index j = first; j < stop; j += lanes(d)) {
            const V a = hn::LoadU(d, terms.a + j);
            const V b = hn::LoadU(d, terms.b + j);
            const V across = kDots ? hn::LoadU(d, terms.across + j) : a;
            V sum = hn::LoadU(d, sums + j);
#pragma GCC unroll 4
            for (int r = 0; r < kRowsAtOnce; ++r) {
                T* at = rows.row<T>(r) + j;
                const V value = hn::NegMulAdd(b_times[r], b, hn::NegMulAdd(a_times[r], a, hn::LoadU(d, at)));
                hn::StoreU(value, d, at);
                if (kDots) dots[r] = hn::MulAdd(value, across, dots[r]);
                sum = hn::MulAdd(weights[r], value, sum);
            }
            if (kSums) hn::StoreU(sum, d, sums + j);
        }
    }

    const DiagonalForm& form_;
    T* const diagonal_ = static_cast<T*>(form_.diagonal);
    T* const beside_ = static_cast<T*>(form_.beside);
    T* const scales_ = static_cast<T*>(form_.scales);
    T* const right_scales_ = static_cast<T*>(form_.right_scales);
    const Index nrow_ = form_.a.nrow;
    const Index width_ = round_up(form_.a.ncol, kBlock);
    // A power of two, so nothing is rounded. It makes the elements as large as sums of their squares safely allow, or a
    // block of small ones would count as negligible.
    const T unit_ = std::ldexp(T{1}, std::ilogb(form_.largest) - std::numeric_limits<T>::max_exponent * 5 / 16);
    // An odd number of blocks spreads the rows over all the sets of the cache.
    const Matrix storage_{kHost, type_of<T>(), round_up(nrow_, kRowsAtOnce) + kSpares, width_ | kBlock};
    const View work_ = storage_.view();
};

void to_three_diagonals(const DiagonalForm& form) {
    if (form.a.type == Type::Float) return Reducing<float>(form).to_three_diagonals();
    Reducing<double>(form).to_three_diagonals();
}

void to_two_diagonals(const DiagonalForm& form) {
    if (form.a.type == Type::Float) return Reducing<float>(form).to_two_diagonals();
    Reducing<double>(form).to_two_diagonals();
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {

void tridiagonalize(const DiagonalForm& form) { NERV_DISPATCH(to_three_diagonals)(form); }
void bidiagonalize(const DiagonalForm& form) { NERV_DISPATCH(to_two_diagonals)(form); }

}  // namespace nerv::host
#endif
