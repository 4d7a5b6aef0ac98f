#include "kernels/convolution.h"

#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/sequences/convolution.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Depthwise;
using kernels::DepthwiseGradient;
using kernels::DepthwiseTiles;

constexpr Index kChannels = DepthwiseTiles::kChannels;
// Sums that are worked on at once, which is enough to hide the latency of each.
constexpr Index kRun = 8;

template <class To, class From>
HWY_INLINE void copy_row(To* to, const From* from, Index count) {
#pragma omp simd
    for (Index j = 0; j < count; ++j) to[j] = convert<To>(from[j]);
}

DepthwiseTiles::Tile find_tile(const DepthwiseTiles& tiles, Index number) {
    Index b = 0;
    for (Index high = tiles.windows.count + 1; high - b > 1;) {
        const Index middle = (b + high) / 2;
        (tiles.begins_by(middle, number) ? b : high) = middle;
    }
    return tiles.tile(number, b);
}

// Some rows of up to kChannels columns, side by side in the cache, and in the type that they compute in.
template <class T>
class Strip {
public:
    explicit Strip(Index rows) : rows_(rows + kRun) {}

    Compute<T>* row(Index number) { return reinterpret_cast<Compute<T>*>(rows_.data() + number); }

    // Takes the rows `first`, `first + step` and so on of `in`, with zeros for those outside [begin, end).
    void read(const View& in, Index count, Index first, Index step, Index begin, Index end) {
        for (Index k = 0, source = first; k < count; ++k, source += step) {
            Compute<T>* to = row(k);
            if (source < begin || source >= end) {
                std::fill_n(to, kChannels, 0);
            } else {
                copy_row(to, in.row<T>(source), in.ncol);
            }
        }
    }

private:
    struct alignas(64) Row {
        Compute<T> at[kChannels];
    };

    std::vector<Row> rows_;
};

View columns_from(const View& view, Index col) {
    return view.block(0, col, view.nrow, std::min(kChannels, view.ncol - col));
}

// Adds kTerms terms to each sum of a run. A frame is loaded once for all the terms that it is in.
template <Index kTerms, class D, class C>
HWY_INLINE void add_terms(D d, hn::Vec<D>* sums, const C* factors, const C* frames) {
    hn::Vec<D> held[kTerms];
#pragma GCC unroll 16
    for (Index k = 0; k < kTerms; ++k) held[k] = hn::Load(d, factors + k * kChannels);
#pragma GCC unroll 16
    for (Index i = 0; i < kRun + kTerms - 1; ++i) {
        const auto frame = hn::Load(d, frames + i * kChannels);
#pragma GCC unroll 16
        for (Index k = 0; k < kTerms; ++k) {
            if (k <= i && i - k < kRun) sums[i - k] = hn::MulAdd(held[k], frame, sums[i - k]);
        }
    }
}

// out[i] = the sum over k of factors[k] frames[i + k], for at least `count` rows. Both kernels come down to this.
template <class C>
HWY_NOINLINE void correlate(C* out, Index count, const C* factors, Index terms, const C* frames, Index width) {
    const hn::ScalableTag<C> d;
    for (Index i = 0; i < count; i += kRun) {
        for (Index j = 0; j < width; j += lanes(d)) {
            hn::Vec<decltype(d)> sums[kRun];
#pragma GCC unroll 16
            for (auto& sum : sums) sum = hn::Zero(d);
            const C* seen = frames + i * kChannels + j;
            Index k = 0;
            for (; k + 4 <= terms; k += 4) add_terms<4>(d, sums, factors + k * kChannels + j, seen + k * kChannels);
            for (; k < terms; ++k) add_terms<1>(d, sums, factors + k * kChannels + j, seen + k * kChannels);
#pragma GCC unroll 16
            for (Index r = 0; r < kRun; ++r) hn::Store(sums[r], d, out + (i + r) * kChannels + j);
        }
    }
}

template <class T>
void convolve_tiles(const Depthwise& kernel, Index first, Index stop) {
    const Index size = kernel.window.size;
    const Index dilation = kernel.window.dilation;
    Strip<T> weights(size);
    Strip<T> frames(Depthwise::kFrames + size);
    Strip<T> sums(Depthwise::kFrames);
    for (Index number = first; number < stop; ++number) {
        const auto tile = find_tile(kernel, number);
        for (Index col = 0; col < kernel.in.ncol && tile.count > 0; col += kChannels) {
            const View in = columns_from(kernel.in, col);
            const View out = columns_from(kernel.out, col);
            weights.read(columns_from(kernel.weights, col), size, kernel.weight_row(0), kernel.is_reversed ? -1 : 1, 0,
                         size);
            frames.read(in, tile.count + size - 1, tile.first_seen, dilation, tile.begin, tile.end);
            correlate(sums.row(0), tile.count, weights.row(0), size, frames.row(0), out.ncol);
            for (Index k = 0, row = tile.first; k < tile.count; ++k, row += dilation) {
                if (out.type == Type::BFloat16) {
                    copy_row(out.row<BFloat16>(row), sums.row(k), out.ncol);
                } else {
                    copy_row(out.row<Compute<T>>(row), sums.row(k), out.ncol);
                }
            }
        }
    }
}

void depthwise(const Depthwise& kernel) {
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        parallel_for(kernel.tiles(), kernel.out.size() * (2 + kernel.window.size / 8),
                     [&](Index first, Index stop) { convolve_tiles<T>(kernel, first, stop); });
    });
}

// Adds the share of some tiles to `totals`, which has the result's shape.
template <class T>
void sum_tiles(const DepthwiseGradient& kernel, Index first, Index stop, double* totals) {
    const Index size = kernel.window.size;
    const Index dilation = kernel.window.dilation;
    Strip<T> errors(Depthwise::kFrames);
    Strip<T> frames(Depthwise::kFrames + size);
    Strip<T> sums(size);
    for (Index number = first; number < stop; ++number) {
        const auto tile = find_tile(kernel, number);
        for (Index col = 0; col < kernel.in.ncol && tile.count > 0 && tile.begin < tile.end; col += kChannels) {
            const View in = columns_from(kernel.in, col);
            errors.read(columns_from(kernel.errors, col), tile.count, tile.first, dilation, 0, kernel.errors.nrow);
            frames.read(in, tile.count + size - 1, tile.first_seen, dilation, tile.begin, tile.end);
            correlate(sums.row(0), size, errors.row(0), tile.count, frames.row(0), in.ncol);
            for (Index tap = 0; tap < size; ++tap) {
                double* total = totals + tap * kernel.in.ncol + col;
                const Compute<T>* terms = sums.row(tap);
#pragma omp simd
                for (Index j = 0; j < in.ncol; ++j) total[j] += terms[j];
            }
        }
    }
}

void depthwise_gradient(const DepthwiseGradient& kernel) {
    const View& out = kernel.out;
    const Index tiles = kernel.tiles();
    const Index tasks = std::min(tiles, threads_for(kernel.errors.size() * (2 + out.nrow / 8)));
    std::vector<double> totals(tasks * out.size());
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        run_tasks(tasks, [&](Index k) {
            sum_tiles<T>(kernel, tiles * k / tasks, tiles * (k + 1) / tasks, totals.data() + k * out.size());
        });
    });
    for (Index at = 0; at < out.size(); ++at) {
        for (Index k = 1; k < tasks; ++k) totals[at] += totals[k * out.size() + at];
        out.set(at / out.ncol, at % out.ncol, totals[at]);
    }
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

void unfold_bins(const kernels::UnfoldBins& kernel) {
    with_bits(kernel.planes.type, [&]<class T>() {
        parallel_for(kernel.planes.nrow, 4 * kernel.patches.size(), [kernel](Index first, Index stop) {
            for (Index row = first; row < stop; ++row) {
                for (Index col = 0; col < kernel.patches.ncol; ++col) kernel.write<T>(row, col);
            }
        });
    });
}

// It goes by the patches, since finding those of each bin would take a division for each.
template <class T>
void fold_rows(const kernels::FoldBins& kernel, Index first, Index stop) {
    const kernels::Window window = kernel.window;
    const Index places = kernel.places();
    const Index channels = kernel.channels();
    std::vector<Compute<T>> sums(kernel.planes.ncol);
    for (Index row = first; row < stop; ++row) {
        std::ranges::fill(sums, 0);
        for (Index place = 0; place < places; ++place) {
            const T* patch = kernel.patches.row<T>(row * places + place);
            for (Index tap = 0; tap < window.size; ++tap) {
                const Index bin = place * window.stride + tap * window.dilation - window.left;
                if (bin < 0 || bin >= kernel.bins) continue;
                for (Index c = 0; c < channels; ++c) sums[c * kernel.bins + bin] += widen(patch[c * window.size + tap]);
            }
        }
        std::ranges::transform(sums, kernel.planes.row<T>(row), convert<T, Compute<T>>);
    }
}

void fold_bins(const kernels::FoldBins& kernel) {
    with_floating(kernel.planes.type, [&]<class T>() {
        parallel_for(kernel.planes.nrow, 4 * kernel.patches.size(),
                     [&](Index first, Index stop) { fold_rows<T>(kernel, first, stop); });
    });
}

const HostKernels kRegistered(NERV_DISPATCH(depthwise), NERV_DISPATCH(depthwise_gradient), unfold_bins, fold_bins);

}  // namespace
}  // namespace nerv::host
#endif
