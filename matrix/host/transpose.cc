#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"
#include "kernels/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/transpose.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

// Both a block and its transpose stay in the L1 cache.
constexpr Index kBlock = 64;

template <class T>
constexpr Index kSide = hn::MaxLanes(hn::CappedTag<T, 16 / sizeof(T)>());

// Each 16 bytes of the vector come from a row `kSide` further down.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_pieces(D d, const T* in, [[maybe_unused]] Index stride) {
    if constexpr (hn::MaxLanes(D()) == kSide<T>) {
        return hn::LoadU(d, in);
    } else {
#if HWY_TARGET != HWY_SCALAR
        const hn::Half<D> half;
        return hn::Combine(d, load_pieces(half, in + lanes(half) * stride, stride), load_pieces(half, in, stride));
#endif
    }
}

// Transposes `kSide` columns of a row for each lane, as squares side by side in registers. Each round interleaves the
// top half of a square's rows with the bottom.
template <class D, class T>
HWY_INLINE void transpose_squares(D d, T* out, Index out_stride, const T* in, Index in_stride) {
    hn::Vec<D> rows[kSide<T>];
#pragma GCC unroll 16
    for (Index k = 0; k < kSide<T>; ++k) rows[k] = load_pieces(d, in + k * in_stride, in_stride);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
    for (Index round = 1; round < kSide<T>; round *= 2) {
        hn::Vec<D> mixed[kSide<T>];
#pragma GCC unroll 8
        for (Index k = 0; k < kSide<T> / 2; ++k) {
            mixed[2 * k] = hn::InterleaveLower(d, rows[k], rows[k + kSide<T> / 2]);
            mixed[2 * k + 1] = hn::InterleaveUpper(d, rows[k], rows[k + kSide<T> / 2]);
        }
#pragma GCC unroll 16
        for (Index k = 0; k < kSide<T>; ++k) rows[k] = mixed[k];
    }
#endif
#pragma GCC unroll 16
    for (Index k = 0; k < kSide<T>; ++k) hn::StoreU(rows[k], d, out + k * out_stride);
}

// The rows that the widest vectors leave over go to narrower ones.
template <class T, class D = hn::CappedTag<T, 16>>
void transpose_cached(View out, View in, Index top = 0) {
    const D d;
    const Index whole_cols = in.ncol - in.ncol % kSide<T>;
    for (; top + lanes(d) <= in.nrow; top += lanes(d)) {
        for (Index j = 0; j < whole_cols; j += kSide<T>)
            transpose_squares(d, out.row<T>(j) + top, out.stride, in.row<T>(top) + j, in.stride);
    }
    if constexpr (hn::MaxLanes(D()) > kSide<T>) {
        transpose_cached<T, hn::Half<D>>(out, in, top);
    } else {
        for (Index j = top < in.nrow ? 0 : whole_cols; j < in.ncol; ++j) {
            for (Index i = j < whole_cols ? top : 0; i < in.nrow; ++i) out.row<T>(j)[i] = in.row<T>(i)[j];
        }
    }
}

void transpose_any(const View& out, const View& in) {
    with_bits(in.type, [&]<class T>() { transpose_cached<T>(out, in); });
}

// The processor does not follow so many rows at once by itself.
template <class T>
void prefetch_block(const View& in, Index top, Index left) {
    for (Index i = top; i < std::min(top + kBlock, in.nrow); ++i) {
        for (Index j = left; j < std::min(left + kBlock, in.ncol); j += 64 / sizeof(T))
            __builtin_prefetch(in.row<T>(i) + j);
    }
}

void transpose(const kernels::Transpose& kernel) {
    const Index across = ceil_div(kernel.in.ncol, kBlock);
    const Index blocks = across * ceil_div(kernel.in.nrow, kBlock);
    const bool streams = is_worth_streaming(kernel.out);
    with_bits(kernel.in.type, [&]<class T>() {
        parallel_for(blocks, kernel.in.size(), [&](Index first, Index stop) {
            HWY_ALIGN T buffer[kBlock * kBlock];
            for (Index block = first; block < stop; ++block) {
                const Index i = block / across * kBlock;
                const Index j = block % across * kBlock;
                const Index height = std::min(kBlock, kernel.in.nrow - i);
                const Index width = std::min(kBlock, kernel.in.ncol - j);
                const Index next = std::min(block + 1, stop - 1);
                if (streams) prefetch_block<T>(kernel.in, next / across * kBlock, next % across * kBlock);
                const View out = part_of(kernel.out, {j, i, width, height});
                const View staged{buffer, width, height, height, out.type};
                transpose_cached<T>(streams ? staged : out, part_of(kernel.in, {i, j, height, width}));
                if (streams) stream_block(out, staged);
            }
            if (streams) end_streaming();
        });
    });
}

// Each row is a step x (ncol / step) matrix to transpose.
void interleave(const kernels::Interleave& kernel) {
    const Index width = kernel.in.ncol / kernel.step;
    with_bits(kernel.in.type, [&]<class T>() {
        parallel_for(kernel.in.nrow, kernel.in.size(), [&](Index first, Index stop) {
            for (Index i = first; i < stop; ++i) {
                transpose_cached<T>({kernel.out.row<T>(i), width, kernel.step, kernel.step},
                                    {kernel.in.row<T>(i), kernel.step, width, width});
            }
        });
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(transpose), NERV_DISPATCH(interleave));

}  // namespace

void transpose_block(const View& out, const View& in) {
    static const auto kBest = NERV_DISPATCH(transpose_any);
    kBest(out, in);
}

}  // namespace nerv::host
#endif
