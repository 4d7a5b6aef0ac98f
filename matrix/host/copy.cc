#include "host/copy.h"

#include <hwy/cache_control.h>

#include "core/kernel.h"
#include "host/targets.h"
#include "kernels/layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/copy.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

// Converts as many leading elements as the processor has instructions for, and returns their number.
template <class To, class From>
HWY_INLINE Index convert_in_hardware([[maybe_unused]] To* out, [[maybe_unused]] const From* in,
                                     [[maybe_unused]] Index count) {
    Index j = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const auto plain_nan = [](__m256 x) {
        return _mm256_blendv_ps(x, _mm256_set1_ps(NAN), _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
    };
    if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>) {
        for (; j + 8 <= count; j += 8) {
            prefetch_beyond(in + j);
            const __m128i halves = _mm256_cvtps_ph(plain_nan(_mm256_loadu_ps(in + j)), _MM_FROUND_TO_NEAREST_INT);
            _mm_storeu_si128(reinterpret_cast<__m128i*>(out + j), halves);
        }
    } else if constexpr (std::is_same_v<To, float> && std::is_same_v<From, Half>) {
        for (; j + 8 <= count; j += 8) {
            const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + j));
            _mm256_storeu_ps(out + j, plain_nan(_mm256_cvtph_ps(halves)));
        }
    }
#endif
    return j;
}

// The compiler vectorizes the shared scalar conversion, for each instruction set.
template <class To, class From>
HWY_NOINLINE void convert_block(View out, View in) {
    for (Index i = 0; i < out.nrow; ++i) {
        To* HWY_RESTRICT to = out.row<To>(i);
        const From* HWY_RESTRICT from = in.row<From>(i);
        for (Index j = convert_in_hardware(to, from, out.ncol); j < out.ncol; ++j) to[j] = convert<To>(from[j]);
    }
}

template <class C>
void narrow(const View& out, const View& in) {
    with_type(out.type, [&]<class To>() { convert_block<To, C>(out, in); });
}

// Widening is exact, so going by way of the compute type still rounds once, and 40 loops serve all 90 pairs.
void convert_between(const View& out, const View& in) {
    with_type(in.type, [&]<class From>() {
        using C = Compute<From>;
        if constexpr (std::is_same_v<From, C>) {
            narrow<C>(out, in);
        } else if (out.type == type_of<C>()) {
            convert_block<C, From>(out, in);
        } else {
            HWY_ALIGN C buffer[kStageSize];
            for_small_tiles({0, 0, in.nrow, in.ncol}, kStageSize, [&](Tile tile) {
                convert_block<C, From>(view_of(buffer, tile.nrow, tile.ncol), part_of(in, tile));
                narrow<C>(part_of(out, tile), view_of(buffer, tile.nrow, tile.ncol));
            });
        }
    });
}

// Only whole cache lines are streamed.
void stream_bytes(std::uint8_t* to, const std::uint8_t* from, Index count) {
    constexpr Index kLine = 64;
    const hn::CappedTag<std::uint8_t, kLine> d;
    Index j = HWY_TARGET == HWY_SCALAR ? count : std::min<Index>(count, -reinterpret_cast<std::uintptr_t>(to) % kLine);
    if (j > 0) std::memcpy(to, from, j);
    for (const Index stop = count - (count - j) % kLine; j < stop; j += lanes(d))
        hn::Stream(hn::LoadU(d, from + j), d, to + j);
    if (j < count) std::memcpy(to + j, from + j, count - j);
}

void stream_rows(const View& out, const View& in) {
    const Index size = size_of(out.type);
    for (Index i = 0; i < out.nrow; ++i) {
        stream_bytes(out.row<std::uint8_t>(i * size), in.row<std::uint8_t>(i * size), out.ncol * size);
    }
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

void stream_converted(const View& out, const View& in) {
    if (out.type == in.type) return stream_block(out, in);
    if (out.nrow > 1 && out.contiguous() && in.contiguous()) return stream_converted(out.flat(), in.flat());
    alignas(64) double buffer[kStageSize];
    for_small_tiles({0, 0, in.nrow, in.ncol}, kStageSize, [&](Tile tile) {
        const View staged{buffer, tile.nrow, tile.ncol, tile.ncol, out.type};
        copy_block(staged, part_of(in, tile));
        stream_block(part_of(out, tile), staged);
    });
}

void copy(const kernels::Copy& kernel) {
    parallel_tiles(kernel.out.nrow, kernel.out.ncol, kernel.out.size(), [&](Tile tile) {
        if (!is_worth_streaming(kernel.out)) return copy_block(part_of(kernel.out, tile), part_of(kernel.in, tile));
        stream_converted(part_of(kernel.out, tile), part_of(kernel.in, tile));
        end_streaming();
    });
}

const HostKernels kRegistered(copy);

}  // namespace

void stream_block(const View& out, const View& in) {
    const bool flat = out.contiguous() && in.contiguous();
    NERV_DISPATCH(stream_rows)(flat ? out.flat() : out, flat ? in.flat() : in);
}

void end_streaming() { hwy::FlushStream(); }

void copy_block(const View& out, const View& in) {
    if (out.nrow > 1 && out.contiguous() && in.contiguous()) return copy_block(out.flat(), in.flat());
    if (out.type != in.type) return NERV_DISPATCH(convert_between)(out, in);
    const Index size = size_of(out.type);
    for (Index i = 0; i < out.nrow; ++i) {
        std::memcpy(static_cast<std::byte*>(out.data) + i * out.stride * size,
                    static_cast<const std::byte*>(in.data) + i * in.stride * size, out.ncol * size);
    }
}

}  // namespace nerv::host
#endif
