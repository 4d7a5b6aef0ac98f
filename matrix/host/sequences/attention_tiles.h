// Small matrices in a thread's own memory, and their products. BLAS would spend longer packing these than multiplying
// them. Included as math.h is.
#if defined(NERV_HOST_ATTENTION_TILES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NERV_HOST_ATTENTION_TILES_H
#undef NERV_HOST_ATTENTION_TILES_H
#else
#define NERV_HOST_ATTENTION_TILES_H
#endif

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {

template <class C>
inline constexpr hn::ScalableTag<C> kTag;

/// The left factor of a product, whose elements are read one at a time.
template <class C>
struct Factor {
    const C* data;
    Index row_step, col_step;

    Factor transposed() const { return {data, col_step, row_step}; }
};

/// Where a product goes. Its width is a whole number of vectors.
template <class C>
struct Target {
    C* data;
    Index stride, nrow, ncol;
};

/// A matrix whose rows go on, with zeros, to a whole number of cache lines.
template <class C>
class Tiled {
public:
    Tiled() = default;
    Tiled(Index nrow, Index ncol) { reset(nrow, ncol); }

    Index nrow() const { return nrow_; }
    Index ncol() const { return ncol_; }
    Index stride() const { return stride_; }
    C* operator[](Index i) const { return data_ + i * stride_; }
    View view() const { return {data_, nrow_, ncol_, stride_, type_of<C>()}; }
    Factor<C> factor(Index first) const { return {(*this)[first], stride_, 1}; }
    Target<C> target(Index first, Index nrow) const { return target(first, nrow, round_up(ncol_, lanes(kTag<C>))); }
    Target<C> target(Index first, Index nrow, Index ncol) const { return {(*this)[first], stride_, nrow, ncol}; }

    /// The elements are then unset.
    HWY_NOINLINE void resize(Index nrow, Index ncol) {
        nrow_ = nrow;
        ncol_ = ncol;
        stride_ = round_up(ncol, kLine);
        if (std::ssize(lines_) <= nrow * stride_ / kLine) lines_ = std::vector<Line>(nrow * stride_ / kLine + 1);
        data_ = reinterpret_cast<C*>(lines_.data());
        for (Index i = 0; i < nrow && ncol < stride_; ++i) std::fill((*this)[i] + ncol, (*this)[i + 1], C{0});
    }

    void reset(Index nrow, Index ncol) {
        resize(nrow, ncol);
        std::fill_n(data_, nrow * stride_, C{0});
    }

    void assign(const View& from) {
        resize(from.nrow, from.ncol);
        if (from.size() > 0) copy_block(view(), from);
    }

    /// With zeros, up to `ncol` columns.
    HWY_NOINLINE void assign_transposed(const Tiled& from, Index ncol) {
        from.nrow_ < ncol ? reset(from.ncol_, ncol) : resize(from.ncol_, ncol);
        for (Index i = 0; i < nrow_; ++i) {
            C* row = (*this)[i];
#pragma GCC unroll 4
            for (Index j = 0; j < from.nrow_; ++j) row[j] = from[j][i];
        }
    }

    void scale(C factor) {
        const auto d = kTag<C>;
        for (C* at = data_; at < (*this)[nrow_]; at += lanes(d)) hn::Store(hn::Load(d, at) * hn::Set(d, factor), d, at);
    }

private:
    static constexpr Index kLine = 64 / sizeof(C);
    struct alignas(64) Line {
        C at[kLine];
    };

    std::vector<Line> lines_;
    C* data_ = nullptr;
    Index nrow_ = 0, ncol_ = 0, stride_ = 0;
};

template <int kRows, int kVectors, class C>
HWY_INLINE void multiply_block(C* out, Index out_stride, Factor<C> a, const C* b, Index b_stride, Index depth,
                               bool adds) {
    const auto d = kTag<C>;
    hn::Vec<decltype(d)> sums[kRows * kVectors];
#pragma GCC unroll 24
    for (auto& sum : sums) sum = hn::Zero(d);
    for (Index k = 0; k < depth; ++k, a.data += a.col_step, b += b_stride) {
#pragma GCC unroll 24
        for (int at = 0; at < kRows * kVectors; ++at) {
            const auto left = hn::Set(d, a.data[at / kVectors * a.row_step]);
            sums[at] = hn::MulAdd(left, hn::LoadU(d, b + at % kVectors * lanes(d)), sums[at]);
        }
    }
#pragma GCC unroll 24
    for (int at = 0; at < kRows * kVectors; ++at) {
        C* place = out + at / kVectors * out_stride + at % kVectors * lanes(d);
        hn::StoreU(adds ? sums[at] + hn::LoadU(d, place) : sums[at], d, place);
    }
}

template <int kVectors, int kRows = 6, class C>
HWY_INLINE void multiply_strip(Target<C> out, Factor<C> a, const C* b, Index b_stride, Index depth, bool adds) {
    for (; out.nrow >= kRows; out.nrow -= kRows, out.data += kRows * out.stride, a.data += kRows * a.row_step) {
        multiply_block<kRows, kVectors>(out.data, out.stride, a, b, b_stride, depth, adds);
    }
    if constexpr (kRows > 1) multiply_strip<kVectors, (kRows > 4 ? 4 : 1)>(out, a, b, b_stride, depth, adds);
}

/// out = a b, or out += a b, where b has `depth` rows.
template <class C>
HWY_NOINLINE void multiply(Target<C> out, Factor<C> a, const C* b, Index b_stride, Index depth, bool adds) {
    // As many sums as the registers hold beside the factors.
    constexpr int kVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
    for (const C* stop = b + out.ncol; b < stop;) {
        const bool is_wide = stop - b >= kVectors * lanes(kTag<C>);
        is_wide ? multiply_strip<kVectors>(out, a, b, b_stride, depth, adds)
                : multiply_strip<1>(out, a, b, b_stride, depth, adds);
        const Index done = (is_wide ? kVectors : 1) * lanes(kTag<C>);
        b += done;
        out.data += done;
    }
}

/// Likewise, over all the rows of b or its first `depth`.
template <class C>
void multiply(Target<C> out, Factor<C> a, const Tiled<C>& b, bool adds, Index depth = -1) {
    multiply<C>(out, a, b[0], b.stride(), depth < 0 ? b.nrow() : depth, adds);
}

template <class C>
HWY_INLINE auto load_wide(const C* at) {
    return hn::LoadU(kTag<C>, at);
}

HWY_INLINE auto load_wide(const BFloat16* at) {
    const hn::Rebind<hwy::bfloat16_t, hn::ScalableTag<float>> narrow;
    return hn::PromoteTo(kTag<float>, hn::LoadU(narrow, reinterpret_cast<const hwy::bfloat16_t*>(at)));
}

/// Here and in `sum`, `count` is a whole number of vectors.
template <class C, class B>
HWY_INLINE C dot(const C* a, const B* b, Index count) {
    const auto d = kTag<C>;
    auto sums = hn::Zero(d);
    for (Index c = 0; c < count; c += lanes(d)) sums = hn::MulAdd(hn::LoadU(d, a + c), load_wide(b + c), sums);
    return hn::GetLane(hn::SumOfLanes(d, sums));
}

template <class C>
HWY_INLINE C sum(const C* a, Index count) {
    const auto d = kTag<C>;
    auto sums = hn::Zero(d);
    for (Index c = 0; c < count; c += lanes(d)) sums = sums + hn::LoadU(d, a + c);
    return hn::GetLane(hn::SumOfLanes(d, sums));
}

/// exp(x), or 0 for a weight too small to count beside 1. Its products would be subnormal, and those are slow.
template <class V>
HWY_INLINE V weight_of(V x) {
    if constexpr (kHasFloatLanes<V>)
        return decay(x, -50);
    else
        return exp(select(x < constant<V>(-500), constant<V>(-HUGE_VAL), x));
}

}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
