#include "host/products/panel_kernels.h"

#include "host/products/amx.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/products/panel_kernels.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
constexpr hn::Rebind<std::int8_t, decltype(kFloats)> kChars;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
constexpr Index kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;

// Rounded cells. They are moved as if they were floats.
struct Pair {
    float bits;
};
struct Quad {
    float bits;
};

// A cell of a widened slab. The columns that a strip's sums cover at once lie together there, for all the rows.
struct Widened {
    float value;
};
constexpr Index kColsAtOnce = (kLanes == 16 ? 4 : 2) * kLanes;

template <class T>
HWY_INLINE Index place_of(Index row, Index col, Index nrow) {
    constexpr Index kTogether = std::is_same_v<T, Widened> ? kColsAtOnce : kPanelWidth;
    return (col / kTogether * nrow + row) * kTogether + col % kTogether;
}

HWY_INLINE Floats all(float x) { return hn::Set(kFloats, x); }
HWY_INLINE Floats load(const float* at) { return hn::LoadU(kFloats, at); }
HWY_INLINE Floats load(const Widened* at) { return load(&at->value); }
HWY_INLINE Floats load(const hwy::float16_t* at) { return hn::PromoteTo(kFloats, hn::LoadU(kHalves, at)); }
HWY_INLINE Floats load(const std::int8_t* at) {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(kChars, at)));
}

// Each of these tells whether the numbers are unchanged.
HWY_INLINE bool store(Floats x, float* at) {
    hn::StoreU(x, kFloats, at);
    return true;
}

HWY_INLINE bool store(Floats x, hwy::float16_t* at) {
    const auto halves = hn::DemoteTo(kHalves, x);
    hn::StoreU(halves, kHalves, at);
    return hn::AllTrue(kFloats, hn::And(hn::IsFinite(x), hn::PromoteTo(kFloats, halves) == x));
}

HWY_INLINE bool store(Floats x, std::int8_t* at) {
    hn::StoreU(hn::DemoteTo(kChars, hn::ConvertTo(kInts, x)), kChars, at);
    return hn::AllTrue(kFloats, load(at) == x);
}

template <class T>
bool pack_cells(T* slab, const float* weights, Index depth) {
    bool is_exact = true;
    for (Index at = 0; at < depth * kPanelWidth; at += kLanes) is_exact &= store(load(weights + at), slab + at);
    return is_exact;
}

template <class T>
HWY_INLINE Floats add_product(Floats sum, Floats x, Floats weights, const T* /*kind*/) {
    return hn::MulAdd(x, weights, sum);
}

// Highway has no target with these instructions, so they are written out, and `has_dot_products` guards them.
#if HWY_TARGET == HWY_AVX3
HWY_INLINE Floats load(const Pair* at) { return load(&at->bits); }
HWY_INLINE Floats load(const Quad* at) { return load(&at->bits); }

HWY_INLINE Floats add_product(Floats sum, Floats x, Floats weights, const Pair* /*kind*/) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
    return sum;
}

// The sum is of integers, and those of x have no sign.
HWY_INLINE Floats add_product(Floats sum, Floats x, Floats weights, const Quad* /*kind*/) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(x.raw), "v"(weights.raw));
    return sum;
}

// The BFloat16 of `first`, and then those of `second`.
HWY_INLINE Floats as_pairs(Floats first, Floats second) {
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
    return first;
}

bool pack_cells(Pair* slab, const float* weights, Index depth) {
    for (Index k = 0; k < 2 * cell_rows(Type::BFloat16, depth); k += 2) {
        for (Index col = 0; col < kPanelWidth; col += kLanes) {
            const float* at = weights + k * kPanelWidth + col;
            const __m512i both = _mm512_castps_si512(as_pairs(load(at), load(at + kPanelWidth)).raw);
            const __m512i low = _mm512_cvtepu16_epi32(_mm512_castsi512_si256(both));
            const __m512i high = _mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64(both, 1));
            _mm512_storeu_si512(slab + k / 2 * kPanelWidth + col, _mm512_or_si512(low, _mm512_slli_epi32(high, 16)));
        }
    }
    return true;
}

// In both factors, a number that is not finite makes the scale NaN.
bool pack_cells(Quad* slab, const float* weights, Index depth) {
    constexpr float kLargest = 127;
    const Index rows = cell_rows(Type::Byte, depth);
    for (Index col = 0; col < kPanelWidth; col += kLanes) {
        Floats largest = all(1e-30F);
        Floats fault = all(0);
        for (Index k = 0; k < depth; ++k) {
            largest = hn::Max(largest, hn::Abs(load(weights + k * kPanelWidth + col)));
            fault = hn::MulAdd(load(weights + k * kPanelWidth + col), all(0), fault);
        }
        auto sum = hn::Zero(kInts);
        for (Index row = 0; row < rows; ++row) {
            auto cells = hn::Zero(kInts);
            for (int k = 0; k < 4; ++k) {
                const Floats x = load(weights + (4 * row + k) * kPanelWidth + col);
                const auto whole = hn::NearestInt(x * (all(kLargest) / largest));
                sum += whole;
                cells |= hn::ShiftLeftSame(whole & hn::Set(kInts, 0xFF), 8 * k);
            }
            store(hn::BitCast(kFloats, cells), &slab[row * kPanelWidth + col].bits);
        }
        const Floats scale = largest / all(kLargest) + fault;
        store(scale, &slab[rows * kPanelWidth + col].bits);
        store(scale * hn::ConvertTo(kFloats, sum), &slab[(rows + 1) * kPanelWidth + col].bits);
    }
    return true;
}

// The elements from k on of a strip's row, and zeros past its end.
HWY_INLINE Floats load_within(const float* row, Index k, Index depth) {
    if (k + kLanes <= depth) return load(row + k);
    return hn::MaskedLoad(hn::FirstN(kFloats, std::max<Index>(depth - k, 0)), kFloats, row + k);
}

void round_to_bytes(Strip& strip, Index i) {
    constexpr float kLargest = 255;
    const float* row = strip.rows[i];
    const Index depth = strip.depth;
    Floats least = all(0);
    Floats most = all(1e-30F);
    Floats fault = all(0);
    for (Index k = 0; k < depth; k += kLanes) {
        const Floats x = load_within(row, k, depth);
        least = hn::Min(least, x);
        most = hn::Max(most, x);
        fault = hn::MulAdd(x, all(0), fault);
    }
    least = hn::MinOfLanes(kFloats, least);
    const Floats step = (hn::MaxOfLanes(kFloats, most) - least) / all(kLargest);
    // Zero must stay itself: padding is zeros, and so is much of what an activation gives.
    const Floats inverse = all(1) / step;
    const Floats zero = hn::Round(hn::Neg(least) * inverse);
    for (Index k = 0; k < 4 * cell_rows(Type::Byte, depth); k += kLanes) {
        const Floats scaled = hn::Max(hn::MulAdd(load_within(row, k, depth), inverse, zero), all(0));
        _mm_storeu_si128(reinterpret_cast<__m128i*>(&strip.values[i][k / 4]),
                         _mm512_cvtusepi32_epi8(_mm512_cvtps_epi32(scaled.raw)));
    }
    strip.least[i] = -hn::GetLane(zero * step);
    strip.step[i] = hn::GetLane(step + hn::SumOfLanes(kFloats, fault));
}

void round_to_pairs(Strip& strip, Index i) {
    const float* row = strip.rows[i];
    const Index depth = strip.depth;
    for (Index k = 0; k < 2 * cell_rows(Type::BFloat16, depth); k += 2 * kLanes)
        store(as_pairs(load_within(row, k, depth), load_within(row, k + kLanes, depth)), &strip.values[i][k / 2]);
}

void round_strip(Strip& strip, Type type) {
    for (Index i = 0; i < strip.nrow; ++i) {
        type == Type::Byte ? round_to_bytes(strip, i) : round_to_pairs(strip, i);
        strip.rows[i] = strip.values[i];
    }
}
#else
void round_strip(Strip& /*strip*/, Type /*type*/) {}
#endif

template <class Body>
auto with_cells(const View& slab, const Body& body) {
#if HWY_TARGET == HWY_AVX3
    if (slab.type == Type::BFloat16) return body(static_cast<Pair*>(slab.data));
    if (slab.type == Type::Byte) return body(static_cast<Quad*>(slab.data));
#endif
    if (slab.type == Type::Float) return body(static_cast<float*>(slab.data));
    if (slab.type == Type::Char) return body(static_cast<std::int8_t*>(slab.data));
    return body(static_cast<hwy::float16_t*>(slab.data));
}

bool pack_slab(const View& slab, const float* weights, Index depth) {
    return with_cells(slab, [&](auto* cells) { return pack_cells(cells, weights, depth); });
}

void widen_slab(float* to, const View& slab) {
    with_cells(slab, [&, nrow = slab.nrow](const auto* cells) {
        for (Index k = 0; k < nrow; ++k) {
#pragma GCC unroll 8
            for (Index col = 0; col < kPanelWidth; col += kLanes)
                store(load(cells + k * kPanelWidth + col), to + place_of<Widened>(k, col, nrow));
        }
    });
}

// Where the sums of a strip go. It has room for whole multiples of `kColsAtOnce`.
struct Sink {
    float* data;
    Index stride, ncol;
    bool adds;
};

template <int kRows, class T>
void sum_rows(Sink out, const Strip& strip, const T* slab, Index cell_rows, Index turn) {
    // As many sums as the registers hold beside the factors.
    constexpr bool kIsWidened = std::is_same_v<T, Widened>;
    constexpr int kVectors = std::min(kRows == 1 && !kIsWidened ? 8 * kLanes : kColsAtOnce, kPanelWidth) / kLanes;
    constexpr Index kAhead = 4096 / sizeof(T);
    // The rows of the next strip that a pass over this one fetches. Wider passes are fewer.
    constexpr int kComing = kIsWidened ? kVectors / 2 : 0;
    for (Index col = 0, pass = turn * kPanelWidth / kColsAtOnce; col < out.ncol; col += kVectors * kLanes, ++pass) {
        const auto sum_at = [&](int at) {
            return out.data + at / kVectors * out.stride + col + at % kVectors * kLanes;
        };
        const float* coming[kComing + 1];
        for (int n = 0; n < kComing; ++n) coming[n] = strip.rows[(pass * kComing + n) % kRows] + strip.ahead;
        Floats sums[kRows * kVectors];
#pragma GCC unroll 24
        for (int at = 0; at < kRows * kVectors && kIsWidened; ++at) __builtin_prefetch(sum_at(at), 1);
#pragma GCC unroll 24
        for (Floats& sum : sums) sum = hn::Zero(kFloats);
        const T* row = slab + place_of<T>(0, col, cell_rows);
#pragma GCC unroll 2
        for (Index k = 0; k < cell_rows; ++k, row += place_of<T>(1, 0, 0)) {
            for (int n = 0; n < kComing; ++n) __builtin_prefetch(coming[n] + k, 0, 2);
            Floats weights[kVectors];
#pragma GCC unroll 8
            for (int v = 0; v < kVectors; ++v) {
                if (!kIsWidened && v * kLanes * sizeof(T) % 64 == 0) __builtin_prefetch(row + v * kLanes + kAhead);
                weights[v] = load(row + v * kLanes);
            }
#pragma GCC unroll 6
            for (int i = 0; i < kRows; ++i) {
                const Floats x = all(strip.rows[i][k]);
#pragma GCC unroll 8
                for (int v = 0; v < kVectors; ++v)
                    sums[i * kVectors + v] = add_product(sums[i * kVectors + v], x, weights[v], slab);
            }
        }
#pragma GCC unroll 24
        for (int at = 0; at < kRows * kVectors; ++at)
            store(out.adds ? sums[at] + load(sum_at(at)) : sums[at], sum_at(at));
    }
}

template <class T>
void sum_strip(Sink out, const Strip& strip, const T* slab, Index cell_rows, Index turn = 0) {
    constexpr std::array kByRows{sum_rows<1, T>, sum_rows<2, T>, sum_rows<3, T>,
                                 sum_rows<4, T>, sum_rows<5, T>, sum_rows<6, T>};
    static_assert(kByRows.size() == kStripRows);
    kByRows[strip.nrow - 1](out, strip, slab, cell_rows, turn);
}

// Writes or adds rows of `kPanelWidth` sums to `out`. With `scales` they are integers, from a slab of Byte.
void deliver(const View out, float* sums, const Strip& strip, const float* scales, bool adds) {
    for (Index i = 0; i < strip.nrow; ++i, sums += kPanelWidth) {
        auto* to = out.row<float>(i);
        for (Index col = 0; col < out.ncol; col += kLanes) {
            Floats sum = load(sums + col);
            if (scales != nullptr) {
                sum =
                    hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kInts, sum)), load(scales + col) * all(strip.step[i]),
                               load(scales + kPanelWidth + col) * all(strip.least[i]));
            }
            if (col + kLanes <= out.ncol) {
                store(adds ? sum + load(to + col) : sum, to + col);
                continue;
            }
            store(sum, sums + col);
            for (Index j = col; j < out.ncol; ++j) to[j] = adds ? sums[j] + to[j] : sums[j];
        }
    }
}

void multiply_slab(const View& out, const Strip& strip, const View& slab, bool adds) {
    for (Index i = 0; i < strip.nrow; ++i) {
        for (Index col = 0; col < out.ncol; col += 16) __builtin_prefetch(out.row<float>(i) + col, 1, 2);
    }
    const Index depth = cell_rows(slab.type, strip.depth);
    alignas(64) float sums[kAmxStripRows * kPanelWidth];
    if (uses_amx(slab.type)) {
        sum_on_amx(sums, strip, slab);
    } else {
        with_cells(slab,
                   [&](const auto* cells) { sum_strip({sums, kPanelWidth, out.ncol, false}, strip, cells, depth); });
    }
    deliver(out, sums, strip, slab.type == Type::Byte ? static_cast<float*>(slab.data) + depth * kPanelWidth : nullptr,
            adds);
}

void multiply_widened(const View& out, const Strip& strip, const float* slab, bool adds, Index turn) {
    const auto* cells = reinterpret_cast<const Widened*>(slab);
    if (out.ncol % kColsAtOnce == 0)
        return sum_strip({out.row<float>(0), out.stride, out.ncol, adds}, strip, cells, strip.depth, turn);
    alignas(64) float sums[kStripRows * kPanelWidth];
    sum_strip({sums, kPanelWidth, out.ncol, false}, strip, cells, strip.depth, turn);
    deliver(out, sums, strip, nullptr, adds);
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {

const PanelKernels& panel_kernels() {
    static const PanelKernels kBest{NERV_DISPATCH(pack_slab), NERV_DISPATCH(widen_slab), NERV_DISPATCH(round_strip),
                                    NERV_DISPATCH(multiply_slab), NERV_DISPATCH(multiply_widened)};
    return kBest;
}

bool has_dot_products([[maybe_unused]] Type type) {
#if HWY_TARGETS & HWY_AVX3
    if (instruction_set() < InstructionSet::avx512) return false;
    if (type == Type::Byte) return __builtin_cpu_supports("avx512vnni");
    // Intel's vectors multiply BFloat16 no quicker than float.
    return __builtin_cpu_supports("avx512bf16") && (uses_amx(type) || !__builtin_cpu_is("intel"));
#else
    return false;
#endif
}

}  // namespace nerv::host
#endif
