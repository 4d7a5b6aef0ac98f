// The functions that formulas use, on SIMD vectors. The guard lets this in once for each instruction set.
#if defined(NERV_HOST_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NERV_HOST_MATH_H
#undef NERV_HOST_MATH_H
#else
#define NERV_HOST_MATH_H
#endif

#include <hwy/highway.h>
// The math header needs the one above.
#include <hwy/contrib/math/math-inl.h>

#undef NERV_FORMULA
#define NERV_FORMULA HWY_INLINE
#undef NERV_INLINE_LAMBDA
#define NERV_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class V>
using Mask = hn::Mask<hn::DFromV<V>>;

template <class V>
inline constexpr bool kHasFloatLanes = std::is_same_v<hn::TFromV<V>, float>;

template <class V>
HWY_INLINE V constant(double x) {
    return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(x));
}

template <class M, class V>
HWY_INLINE V select(M condition, V yes, V no) {
    return hn::IfThenElse(condition, yes, no);
}

template <class M>
HWY_INLINE M either(M a, M b) {
    return hn::Or(a, b);
}

template <class M>
HWY_INLINE M but_not(M a, M b) {
    return hn::AndNot(b, a);
}

template <class V>
HWY_INLINE Mask<V> is_nan(V x) {
    return hn::Not(hn::Eq(x, x));
}

template <class V>
HWY_INLINE V reciprocal(V x) {
    return constant<V>(1) / x;
}

/// NaN wins here and in `smaller`.
template <class V>
HWY_INLINE V larger(V a, V b) {
    return select(either(a > b, is_nan(a)), a, b);
}

template <class V>
HWY_INLINE V smaller(V a, V b) {
    return select(either(a < b, is_nan(a)), a, b);
}

template <class V>
HWY_INLINE V abs(V x) {
    return hn::Abs(x);
}

template <class V>
HWY_INLINE V sqrt(V x) {
    return hn::Sqrt(x);
}

template <class V>
HWY_INLINE V round_down(V x) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) x = hn::Floor(x);
    return x;
}

template <class V>
HWY_INLINE V round_to_even(V x) {
    if constexpr (std::is_floating_point_v<hn::TFromV<V>>) x = hn::Round(x);
    return x;
}

/// Hands each lane to a function of libm.
template <class V>
HWY_NOINLINE V lane_by_lane(V x, hn::TFromV<V> (*function)(hn::TFromV<V>)) {
    const hn::DFromV<V> d;
    HWY_ALIGN hn::TFromV<V> values[hn::MaxLanes(d)];
    hn::Store(x, d, values);
    for (std::size_t k = 0; k < hn::Lanes(d); ++k) values[k] = function(values[k]);
    return hn::Load(d, values);
}

// e^x = 2^n e^r, where |r| is at most ln(2) / 2.
template <class V>
struct Exponential {
    V shifted;    ///< a sum with no room for a fraction, whose low bits hold n + `bias`
    V minus_one;  ///< e^r - 1

    HWY_INLINE Exponential(V x, int bias) {
        const V rounder = constant<V>(0x1.8p23 + bias);
        shifted = hn::MulAdd(x, constant<V>(std::numbers::log2e), rounder);
        const V n = shifted - rounder;
        constexpr double kShortLn2 = 355.0 / 512;
        const V r =
            hn::MulAdd(n, constant<V>(kShortLn2 - std::numbers::ln2), hn::MulAdd(n, constant<V>(-kShortLn2), x));

        // A minimax fit of (e^r - 1 - r) / r^2, whose error in e^r is 3e-9.
        const V square = r * r;
        const V high = hn::MulAdd(square, constant<V>(0.00138144668),
                                  hn::MulAdd(r, constant<V>(0.00836878042), constant<V>(0.0416683942)));
        const V fit = hn::MulAdd(square, high, hn::MulAdd(r, constant<V>(0.166665201), constant<V>(0.499999934)));
        minus_one = hn::MulAdd(square, fit, r);
    }
};

// It takes half the instructions of Highway's with the guards below.
template <class V>
HWY_INLINE V exp_of_floats(V x) {
    const hn::DFromV<V> d;
    const hn::RebindToSigned<decltype(d)> di;
    // Setting aside what vanishes also keeps slow subnormal results out of a masked softmax.
    const auto vanishes = x < constant<V>(-104);
    const Exponential<V> parts(hn::IfThenZeroElse(vanishes, select(x > constant<V>(89), constant<V>(89), x)), 2 * 127);

    // 2^n goes in as two factors, since it may lie beyond the normal numbers.
    const auto both = hn::BitCast(di, parts.shifted);
    const auto half = hn::ShiftRight<1>(both);
    const V first = hn::BitCast(d, hn::ShiftLeft<23>(half));
    const V second = hn::IfThenZeroElse(vanishes, hn::BitCast(d, hn::ShiftLeft<23>(both - half)));
    return hn::MulAdd(parts.minus_one, first, first) * second;
}

/// exp(x) for floats up to about 0, but 0 below `least`, which is above -87. That keeps out slow subnormals.
template <class V>
HWY_INLINE V decay(V x, double least) {
    const hn::DFromV<V> d;
    const Exponential<V> parts(x, 127);
    const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<decltype(d)>(), parts.shifted)));
    return hn::IfThenZeroElse(x < constant<V>(least), hn::MulAdd(parts.minus_one, power, power));
}

// Highway's Exp, Log and Tanh are right only for ordinary arguments.
template <class V>
HWY_INLINE V exp(V x) {
    if constexpr (kHasFloatLanes<V>) {
        return exp_of_floats(x);
    } else {
        const auto vanishes = x < constant<V>(-746);
        const V bounded = hn::IfThenZeroElse(vanishes, hn::Min(x, constant<V>(710)));
        return select(is_nan(x), x, hn::IfThenZeroElse(vanishes, hn::Exp(hn::DFromV<V>(), bounded)));
    }
}

template <class V>
HWY_INLINE V log(V x) {
    const V zero = constant<V>(0);
    const V infinity = constant<V>(HUGE_VAL);
    const V special = select(x == zero, hn::Neg(infinity), select(x == infinity, x, constant<V>(NAN)));
    return select(hn::And(x > zero, x < infinity), hn::Log(hn::DFromV<V>(), x), special);
}

template <class V>
HWY_INLINE V tanh(V x) {
    return select(is_nan(x), x, hn::Tanh(hn::DFromV<V>(), x));
}

template <class V>
HWY_INLINE V expm1(V x) {
    const V bounded = hn::Min(hn::Max(x, constant<V>(-40)), constant<V>(kHasFloatLanes<V> ? 89 : 710));
    return select(is_nan(x), x, hn::Expm1(hn::DFromV<V>(), bounded));
}

// The quotient undoes the rounding of 1 + x.
template <class V>
HWY_INLINE V log1p(V x) {
    const V one = constant<V>(1);
    const V sum = one + x;
    return select(either(sum == one, sum == constant<V>(HUGE_VAL)), x, log(sum) * (x / (sum - one)));
}

// Highway's Sin and Cos reduce an angle rightly only up to 39,000. Each lane's result depends on that lane alone.
template <bool kIsSine, class V>
HWY_INLINE V sinusoid(V x) {
    const hn::DFromV<V> d;
    const auto is_small = abs(x) < constant<V>(39000);
    const V small = hn::IfThenElseZero(is_small, x);
    const V quick = kIsSine ? hn::Sin(d, small) : hn::Cos(d, small);
    if (HWY_LIKELY(hn::AllTrue(d, is_small))) return quick;
    return select(is_small, quick, kIsSine ? lane_by_lane(x, std::sin) : lane_by_lane(x, std::cos));
}

template <class V>
HWY_INLINE V sin(V x) {
    return sinusoid<true>(x);
}

template <class V>
HWY_INLINE V cos(V x) {
    return sinusoid<false>(x);
}

// Found in the first octant, and mirrored from there.
template <class V>
HWY_INLINE V atan2(V y, V x) {
    const V zero = constant<V>(0);
    const V one = constant<V>(1);
    const auto is_steep = abs(y) > abs(x);
    const V rise = select(is_steep, abs(x), abs(y));
    const V run = select(is_steep, abs(y), abs(x));
    const V slope = select(rise == run, select(run == zero, zero, one), rise / run);
    V angle = hn::Atan(hn::DFromV<V>(), slope);
    angle = select(is_steep, constant<V>(std::numbers::pi / 2) - angle, angle);
    angle = select(hn::CopySign(one, x) < zero, constant<V>(std::numbers::pi) - angle, angle);
    return hn::CopySign(angle, y);
}

// For z >= 0, erfc(z) exp(z z) / t is nearly a polynomial in t = 2 / (2 + z). This least-squares fit is within 6e-8 of
// it. Doubles go to libm.
template <class V>
HWY_INLINE V erfc(V x) {
    if constexpr (kHasFloatLanes<V>) {
        const hn::DFromV<V> d;
        constexpr float kFit[] = {-0.0601972503F, 0.0490800408F, 0.0954760405F, -0.103154707F, -0.171870291F,
                                  0.145750047F,   0.558939103F,  0.687160835F,  0.510791372F};
        const V two = constant<V>(2);
        const V t = two / (two + abs(x));
        // The even and the odd powers apart, so that neither waits for the other.
        const V u = t - constant<V>(0.5);
        V even = hn::Set(d, kFit[0]);
        V odd = hn::Set(d, kFit[1]);
#pragma GCC unroll 4
        for (int k = 2; k < 8; k += 2) {
            even = hn::MulAdd(even, u * u, hn::Set(d, kFit[k]));
            odd = hn::MulAdd(odd, u * u, hn::Set(d, kFit[k + 1]));
        }
        const V fit = hn::MulAdd(odd, u, hn::MulAdd(even, u * u, hn::Set(d, kFit[8])));
        const V tail = fit * (t * decay(hn::Neg(x * x), -80));
        return select(x < hn::Zero(d), two - tail, tail);
    } else {
        return lane_by_lane(x, std::erfc);
    }
}

// 1 - erfc cancels near 0, where Taylor's series takes over.
template <class V>
HWY_INLINE V erf(V x) {
    if constexpr (kHasFloatLanes<V>) {
        constexpr double kSeries[] = {1.0 / 9360, -1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1};
        V series = constant<V>(0);
        for (const double factor : kSeries)
            series = hn::MulAdd(series, x * x, constant<V>(2 * std::numbers::inv_sqrtpi * factor));
        return select(abs(x) < constant<V>(0.625), x * series, hn::CopySign(constant<V>(1) - erfc(abs(x)), x));
    } else {
        return lane_by_lane(x, std::erf);
    }
}

// exp(b log |a|) loses digits as its argument grows, so floats work it out in double, and doubles go to libm.
template <class V>
HWY_NOINLINE V pow(V a, V b) {
    const hn::DFromV<V> d;
    HWY_ALIGN hn::TFromV<V> bases[hn::MaxLanes(d)];
    HWY_ALIGN hn::TFromV<V> exponents[hn::MaxLanes(d)];
    hn::Store(a, d, bases);
    hn::Store(b, d, exponents);
    // Without SIMD there is nothing to gain, and Highway narrows an overflow to the largest float.
    constexpr bool kIsSimd = (HWY_TARGET & (HWY_SCALAR | HWY_EMU128)) == 0;
    if constexpr (kHasFloatLanes<V> && kIsSimd) {
        if (hn::AllTrue(d, hn::And(hn::IsFinite(a), hn::IsFinite(b)))) {
            const hn::ScalableTag<double> wide;
            const hn::Rebind<float, decltype(wide)> half;
            for (std::size_t k = 0; k < hn::Lanes(d); k += hn::Lanes(wide)) {
                const auto base = hn::PromoteTo(wide, hn::LoadU(half, bases + k));
                const auto exponent = hn::PromoteTo(wide, hn::LoadU(half, exponents + k));
                hn::StoreU(hn::DemoteTo(half, exp(exponent * log(abs(base)))), half, bases + k);
            }
            const V zero = constant<V>(0);
            const V magnitude = select(b == zero, constant<V>(1), hn::Load(d, bases));
            const V halved = b * constant<V>(0.5);
            const V signed_power = select(hn::Trunc(halved) == halved, magnitude, hn::CopySignToAbs(magnitude, a));
            return select(hn::Trunc(b) == b, signed_power, select(a < zero, constant<V>(NAN), magnitude));
        }
    }
    for (std::size_t k = 0; k < hn::Lanes(d); ++k) bases[k] = std::pow(bases[k], exponents[k]);
    return hn::Load(d, bases);
}

template <class D>
HWY_INLINE Index lanes(D d) {
    return static_cast<Index>(hn::Lanes(d));
}

/// Asks for the memory a kilobyte on. The processor's own prefetching does not reach far enough to keep one core fed.
HWY_INLINE void prefetch_beyond(const void* place) { __builtin_prefetch(static_cast<const char*>(place) + 1024); }

/// Loads up to `count` elements, and gives the lanes beyond them the value `filler`.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_up_to(D d, const T* from, Index count, T filler = 0) {
    if (HWY_LIKELY(count >= lanes(d))) return hn::LoadU(d, from);
#if HWY_MEM_OPS_MIGHT_FAULT
    HWY_ALIGN T padded[hn::MaxLanes(d)];
    for (Index k = 0; k < lanes(d); ++k) padded[k] = k < count ? from[k] : filler;
    return hn::Load(d, padded);
#else
    const auto present = hn::FirstN(d, count);
    return select(present, hn::MaskedLoad(present, d, from), hn::Set(d, filler));
#endif
}

template <class D, class T>
HWY_INLINE void store_up_to(hn::Vec<D> x, D d, T* to, Index count) {
    if (HWY_LIKELY(count >= lanes(d))) return hn::StoreU(x, d, to);
    HWY_ALIGN T all[hn::MaxLanes(d)];
    hn::Store(x, d, all);
    hn::SafeCopyN(count, d, all, to);
}

}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
