#include "kernels/utterances.h"

#include <cstring>
#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"

namespace nerv::host {
namespace {

using kernels::Lengths;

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

void starts(const kernels::Starts& kernel) {
    kernel.out[0] = 0;
    for (Index b = 0; b < kernel.lengths.count; ++b)
        kernel.out[b + 1] = convert<std::int32_t>(kernel.out[b] + kernel.frames_of(b));
}

void row_map(const kernels::RowMap& kernel) {
    for (Index k = 0; k < kernel.size; ++k) kernel.out[k] = convert<std::int32_t>(kernel.at(k));
}

void take_rows(const kernels::TakeRows& kernel) {
    each_row(kernel.out, [&](Index row) { place(kernel.out, row, 0, kernel.in, kernel.source(row)); });
}

void reduce_utterances(const kernels::ReduceUtterances& kernel) {
    const Reduction reduction = kernel.reduction;
    const double worst = reduction == Reduction::min ? HUGE_VAL : -HUGE_VAL;
    const double neutral = reduction == Reduction::sum ? 0 : worst;
    parallel_for(kernel.lengths.count, kernel.in.size(), [&](Index first, Index stop) {
        for (Index b = first; b < stop; ++b) {
            const View frames = kernel.in.block(kernel.lengths.start(b), 0, kernel.lengths[b], kernel.in.ncol);
            const View result = kernel.out.block(b, 0, 1, frames.ncol);
            for (Index j = 0; frames.nrow == 0 && j < frames.ncol; ++j) result.set(0, j, neutral);
            if (frames.nrow > 0) launch(kHost, kernels::Reduce{kernel.reduction, Over::cols, frames, result});
        }
    });
}

void zero_padding(const kernels::ZeroPadding& kernel) {
    each_row(kernel.out, [&](Index row) { place(kernel.out, row, 0, kernel.in, kernel.keeps(row) ? row : -1); });
}

void unfold(const kernels::Unfold& kernel) {
    each_row(kernel.out, [&](Index row) {
        const Lengths::Place at = kernel.windows.place(row);
        // Most windows lie in one piece, which matters when a frame is one sample.
        const Index first = kernel.source(at, 0);
        const Index last = kernel.window.size - 1;
        if (first >= 0 && kernel.in.contiguous() && kernel.source(at, last) == first + last) {
            std::memcpy(kernel.out.address(row, 0), kernel.in.address(first, 0),
                        kernel.out.ncol * size_of(kernel.in.type));
            return;
        }
        for (Index tap = 0; tap < kernel.window.size; ++tap) {
            place(kernel.out, row, tap * kernel.in.ncol, kernel.in, kernel.source(at, tap));
        }
    });
}

template <class T>
void fold_rows(const kernels::Fold& kernel, Index first, Index stop) {
    const Index width = kernel.out.ncol;
    std::vector<Compute<T>> sums(width);
    for (Index row = first; row < stop; ++row) {
        std::ranges::fill(sums, 0);
        const Lengths::Place at = kernel.frames.place(row);
        for (Index tap = 0; tap < kernel.window.size; ++tap) {
            const Index source = kernel.source(at, tap);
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
        const auto [utterance, frame] = kernel.lengths.place(row);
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

const HostKernels kRegistered(starts, row_map, take_rows, reduce_utterances, zero_padding, unfold, fold, mask_bands);

}  // namespace
}  // namespace nerv::host
