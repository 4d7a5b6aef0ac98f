#include "kernels/utterances.h"

#include <cstring>
#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"

namespace nerv::host {
namespace {

template <class Visit>
void each_row(const View& out, const Visit& visit) {
    parallel_for(out.nrow, out.size(), [&](Index first, Index stop) {
        for (Index row = first; row < stop; ++row) visit(row);
    });
}

void clear(const View& out, Index row, Index col, Index count) {
    std::memset(out.address(row, col), 0, count * size_of(out.type));
}

// Puts row `source` of `in`, or zeros for -1, at (row, col).
void place(const View& out, Index row, Index col, const View& in, Index source) {
    if (source < 0) return clear(out, row, col, in.ncol);
    std::byte* to = out.address(row, col);
    if (to != in.address(source, 0)) std::memcpy(to, in.address(source, 0), in.ncol * size_of(in.type));
}

void zero_padding(const kernels::ZeroPadding& kernel) {
    each_row(kernel.out, [&](Index row) { place(kernel.out, row, 0, kernel.in, kernel.keeps(row) ? row : -1); });
}

void unfold(const kernels::Unfold& kernel) {
    each_row(kernel.out, [&](Index row) {
        for (Index tap = 0; tap < kernel.window.size; ++tap) {
            place(kernel.out, row, tap * kernel.in.ncol, kernel.in, kernel.source(row, tap));
        }
    });
}

template <class T>
void fold_rows(const kernels::Fold& kernel, Index first, Index stop) {
    const Index width = kernel.out.ncol;
    std::vector<Compute<T>> sums(width);
    for (Index row = first; row < stop; ++row) {
        std::ranges::fill(sums, 0);
        for (Index tap = 0; tap < kernel.window.size; ++tap) {
            const Index source = kernel.source(row, tap);
            if (source < 0) continue;
            const T* terms = kernel.in.row<T>(source) + tap * width;
#pragma omp simd
            for (Index j = 0; j < width; ++j) sums[j] += widen(terms[j]);
        }
        T* out = kernel.out.row<T>(row);
#pragma omp simd
        for (Index j = 0; j < width; ++j) out[j] = convert<T>(sums[j]);
    }
}

void fold(const kernels::Fold& kernel) {
    with_floating(kernel.in.type, [&]<class T>() {
        parallel_for(kernel.out.nrow, kernel.in.size(),
                     [&](Index first, Index stop) { fold_rows<T>(kernel, first, stop); });
    });
}

void mask_bands(const kernels::MaskBands& kernel) {
    each_row(kernel.out, [&](Index row) {
        const Index frame = row / kernel.lengths.count;
        const Index utterance = row % kernel.lengths.count;
        place(kernel.out, row, 0, kernel.in, frame < kernel.lengths[utterance] ? row : -1);
        for (Index number = 0; number < kernel.bands(); ++number) {
            const auto [first, stop] = kernel.band(utterance, number);
            if (number >= kernel.frame_bands) {
                clear(kernel.out, row, first, stop - first);
            } else if (frame >= first && frame < stop) {
                clear(kernel.out, row, 0, kernel.out.ncol);
            }
        }
    });
}

const HostKernels kRegistered(zero_padding, unfold, fold, mask_bands);

}  // namespace
}  // namespace nerv::host
