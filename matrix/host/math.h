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

// Highway's Exp, Log and Tanh are right only for ordinary arguments.
template <class V>
HWY_INLINE V exp(V x) {
    const auto vanishes = x < constant<V>(kHasFloatLanes<V> ? -104 : -746);
    const V bounded = hn::IfThenZeroElse(vanishes, hn::Min(x, constant<V>(kHasFloatLanes<V> ? 104 : 710)));
    return select(is_nan(x), x, hn::IfThenZeroElse(vanishes, hn::Exp(hn::DFromV<V>(), bounded)));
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

// For z >= 0, erfc(z) exp(z z) / t is nearly a polynomial in t = 2 / (2 + z). This least-squares fit is within 6e-8 of
// it wherever a float can hold the result. Doubles go to libm.
template <class V>
HWY_INLINE V erfc(V x) {
    const hn::DFromV<V> d;
    if constexpr (kHasFloatLanes<V>) {
        constexpr float kFit[] = {-0.0601972503F, 0.0490800408F, 0.0954760405F, -0.103154707F, -0.171870291F,
                                  0.145750047F,   0.558939103F,  0.687160835F,  0.510791372F};
        const V two = constant<V>(2);
        const V t = two / (two + abs(x));
        V fit = hn::Zero(d);
        for (const float factor : kFit) fit = hn::MulAdd(fit, t - constant<V>(0.5), hn::Set(d, factor));
        const V tail = t * fit * exp(hn::Neg(x * x));
        return select(x < hn::Zero(d), two - tail, tail);
    } else {
        HWY_ALIGN double values[hn::MaxLanes(d)];
        hn::Store(x, d, values);
        for (std::size_t k = 0; k < hn::Lanes(d); ++k) values[k] = std::erfc(values[k]);
        return hn::Load(d, values);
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
