#include "host/products/panels.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <vector>

#include "core/units.h"
#include "host/copy.h"
#include "host/parallel.h"
#include "host/products/amx.h"
#include "host/products/panel_kernels.h"
#include "host/targets.h"
#include "ops/elementwise.h"
#include "ops/utterances.h"

namespace nerv::host {
namespace {

// A shallower product gains nothing from rounding, and its few terms would not even out the errors.
constexpr Index kLeastRoundedDepth = 64;
constexpr Index kWeightRowsInTile = kTileSide * weights_in_cell(Type::Byte);
constexpr Index kLeastCachedBytes = 256 * kKiB, kMostCachedBytes = 512 * kKiB;
constexpr Index kMostRowsAtOnce = 256 * kStripRows;
// For so many rows it pays to convert the weights only once, and to put them in the order in which they are read.
constexpr Index kLeastRowsToWiden = 16 * kStripRows;

// Of slabs that all the rows go past while they stay in the second cache.
Index cached_bytes() {
    static const Index kBytes =
        std::clamp<Index>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 4 * 3, kLeastCachedBytes, kMostCachedBytes);
    return kBytes;
}

struct Panels {
    View cells;
    Index depth, groups, gives;

    Index in_group() const { return ceil_div(gives, kPanelWidth); }
    Index count() const { return groups * in_group(); }
    Index first_col(Index panel) const { return panel / in_group() * gives + panel % in_group() * kPanelWidth; }
    Index width(Index panel) const { return std::min(kPanelWidth, gives - panel % in_group() * kPanelWidth); }

    /// The slab that starts at row `top` of the weights.
    View slab(Index panel, Index top) const {
        return cells.block(panel * panel_rows(cells.type, depth) + panel_rows(cells.type, top), 0,
                           panel_rows(cells.type, std::min(kSlabDepth, depth - top)), cells.ncol);
    }
};

void require_host_float(const Matrix& m) {
    if (m.device() != kHost || m.type() != Type::Float) fail("panels are for MMatrixFloat, not ", m);
}

void read_weights(float* to, const View& weights, bool transposed, Tile part) {
    if (part.ncol < kPanelWidth) std::fill_n(to, part.nrow * kPanelWidth, 0.0F);
    std::fill(to + part.nrow * kPanelWidth, to + round_up(part.nrow, kWeightRowsInTile) * kPanelWidth, 0.0F);
    // Enough rows at once that a transposed weight is read in whole cache lines.
    constexpr Index kRows = 16;
    for (Index top = 0; top < part.nrow && transposed; top += kRows) {
        for (Index j = 0; j < part.ncol; ++j) {
            const float* column = weights.row<float>(part.col + j) + part.row;
            for (Index k = top; k < std::min(top + kRows, part.nrow); ++k) to[k * kPanelWidth + j] = column[k];
        }
    }
    for (Index k = 0; k < part.nrow && !transposed; ++k)
        std::copy_n(weights.row<float>(part.row + k) + part.col, part.ncol, to + k * kPanelWidth);
}

struct Packing {
    Matrix cells;
    bool is_exact;  ///< else they are unfinished, as only Char and Half may be
};

Packing pack_as(Type type, Panels panels, const View& weights, bool transposed) {
    const Matrix packed(kHost, type, panels.count() * panel_rows(type, panels.depth),
                        kPanelWidth * weights_in_cell(type), Fill::none);
    panels.cells = packed.view();
    std::atomic is_exact = true;
    parallel_for(panels.count(), weights.size(), [&](Index first, Index stop) {
        std::vector<float> room(round_up(std::min(kSlabDepth, panels.depth), kWeightRowsInTile) * kPanelWidth);
        for (Index top = 0; top < panels.depth; top += kSlabDepth) {
            const Index depth = std::min(kSlabDepth, panels.depth - top);
            for (Index p = first; p < stop && is_exact; ++p) {
                read_weights(room.data(), weights, transposed, {top, panels.first_col(p), depth, panels.width(p)});
                if (!panel_kernels().pack(panels.slab(p, top), room.data(), depth)) is_exact = false;
            }
        }
    });
    return {packed, is_exact};
}

// The left factor. It is read a strip at a time, so a convolution's is never stored whole.
struct Rows {
    kernels::Unfold unfolding;
    bool is_plain;

    /// Where some of a row lies. That is `room` if it had to be put together.
    const float* read(float* room, Index row, Index col, Index takes, Index top, Index count) const {
        const View& in = unfolding.in;
        if (is_plain) return in.row<float>(row) + top;
        const kernels::Lengths::Place place = unfolding.windows.place(row);
        const Index first = unfolding.source(place, 0);
        const Index taps = unfolding.window.size;
        if (first >= 0 && in.stride == takes && unfolding.source(place, taps - 1) == first + taps - 1)
            return in.row<float>(first) + top;
        float* to = room;
        for (Index tap = top / takes, skipped = top % takes; count > 0; ++tap, skipped = 0) {
            const Index source = unfolding.source(place, tap);
            const Index run = std::min(count, takes - skipped);
            to = source < 0 ? std::fill_n(to, run, 0.0F) : std::copy_n(in.row<float>(source) + col + skipped, run, to);
            count -= run;
        }
        return room;
    }
};

// Too large for a small stack.
struct Room {
    Strip strip;
    alignas(64) float widened[kMostCachedBytes / sizeof(float)];
};

Room& room_of_thread() {
    thread_local const auto room = std::make_unique_for_overwrite<Room>();
    return *room;
}

// `part` has rows of the result, and panels of one group.
void multiply_part(const Rows& rows, const Panels& panels, Tile part, bool widens) {
    const PanelKernels& kernels = panel_kernels();
    const Index takes = rows.unfolding.in.ncol / panels.groups;
    const Index col = part.col / panels.in_group() * takes;
    const bool rounds = weights_in_cell(panels.cells.type) > 1;
    const AmxScope amx(uses_amx(panels.cells.type));
    const Index strip_rows = uses_amx(panels.cells.type) ? kAmxStripRows : kStripRows;
    std::vector<View> slabs(part.ncol);
    std::vector<View> outs(part.ncol);
    for (Index k = 0, p = part.col; k < part.ncol; ++k, ++p)
        outs[k] = rows.unfolding.out.block(0, panels.first_col(p), rows.unfolding.out.nrow, panels.width(p));
    Room& room = room_of_thread();
    Strip& strip = room.strip;
    strip.ahead = strip_rows * rows.unfolding.window.stride * rows.unfolding.in.stride;
    const auto widened = [&](Index k) { return room.widened + k * strip.depth * kPanelWidth; };
    for (Index top = 0; top < panels.depth; top += kSlabDepth) {
        strip.depth = std::min(kSlabDepth, panels.depth - top);
        for (Index k = 0; k < part.ncol; ++k) {
            slabs[k] = panels.slab(part.col + k, top);
            if (widens) kernels.widen(widened(k), slabs[k]);
        }
        for (Index row = part.row; row < part.row + part.nrow; row += strip_rows) {
            strip.nrow = std::min(strip_rows, part.row + part.nrow - row);
            for (Index i = 0; i < strip.nrow; ++i)
                strip.rows[i] = rows.read(strip.values[i], row + i, col, takes, top, strip.depth);
            if (rounds) kernels.round(strip, panels.cells.type);
            for (Index k = 0; k < part.ncol; ++k) {
                const View out = outs[k].block(row, 0, strip.nrow, outs[k].ncol);
                widens ? kernels.multiply_widened(out, strip, widened(k), top > 0, k)
                       : kernels.multiply(out, strip, slabs[k], top > 0);
            }
        }
    }
}

// Threads share out the panels of each band of rows. No sum depends on how they do, or on the other rows.
void multiply(const Rows& rows, const Panels& panels) {
    const Index nrow = rows.unfolding.out.nrow;
    const Index count = panels.count();
    const Index cost = count * kPanelWidth * panels.depth * (nrow + 3) / 4;
    const Index threads = threads_for(cost);
    const Index fewest = ceil_div(nrow, kMostRowsAtOnce);
    const bool shares_evenly = fewest * count % threads == 0 || fewest * count >= 16 * threads;
    const Index bands = std::min(shares_evenly ? fewest : round_up(fewest, threads / std::gcd(threads, count)),
                                 ceil_div(nrow, kStripRows));
    const View slab = panels.slab(0, 0);
    const bool widens = weights_in_cell(slab.type) == 1 && nrow >= kLeastRowsToWiden * bands;
    const Index together = cached_bytes() / (slab.size() * size_of(widens ? Type::Float : slab.type));
    // How many panels, from this one on, go through the rows together.
    const auto run_from = [&](Index first, Index most) {
        const Index left = std::min(most, panels.in_group() - first % count % panels.in_group());
        return ceil_div(left, ceil_div(left, together));
    };
    const auto multiply_run = [&](Index first, Index length) {
        const Index band = first / count;
        const Index row = nrow * band / bands;
        multiply_part(rows, panels, {row, first % count, nrow * (band + 1) / bands - row, length}, widens);
    };
    if (!widens || threads == 1) {
        return parallel_for(bands * count, cost, [&](Index first, Index stop) {
            for (Index length = 0; first < stop; first += length) {
                length = run_from(first, stop - first);
                multiply_run(first, length);
            }
        });
    }
    // Cores that share their hardware differ in speed. So long runs are taken as they come, and the last are short.
    std::atomic<Index> next = 0;
    run_tasks(threads, [&](Index /*task*/) {
        for (Index first = next; first < bands * count;) {
            const Index length = run_from(first, ceil_div(bands * count - first, threads + 1));
            if (!next.compare_exchange_weak(first, first + length)) continue;
            multiply_run(first, length);
            first = next;
        }
    });
}

Panels checked_panels(const Matrix& out, const Matrix& in, const Matrix& packed, Index taps, Index groups) {
    require_host_float(out);
    require_host_float(in);
    const Type type = packed.type();
    const bool is_rounded = weights_in_cell(type) > 1;
    const bool is_packed =
        packed.device() == kHost && packed.contiguous() && packed.ncol() == kPanelWidth * weights_in_cell(type) &&
        (is_rounded ? has_dot_products(type) : type == Type::Char || type == Type::Half || type == Type::Float);
    if (is_packed && !packed.empty() && groups > 0 && in.ncol() % groups == 0 && out.ncol() % groups == 0 &&
        !out.overlaps(in) && !out.overlaps(packed)) {
        const Panels panels{packed.view(), taps * in.ncol() / groups, groups, out.ncol() / groups};
        if (packed.nrow() == panels.count() * panel_rows(type, panels.depth)) return panels;
    }
    fail(in, " times the panels ", packed, " cannot go into ", out);
}

}  // namespace

Matrix pack_panels(const Matrix& weights, bool transposed, Index groups, Rounding rounding) {
    require_host_float(weights);
    const Index width = transposed ? weights.nrow() : weights.ncol();
    if (weights.empty() || groups < 1 || width % groups != 0) fail(weights, " has no ", groups, " groups to pack");
    const Panels panels{{}, weights.size() / width, groups, width / groups};
    const Type rounded = rounding == Rounding::int8 ? Type::Byte : Type::BFloat16;
    const bool rounds = rounding != Rounding::none && panels.depth >= kLeastRoundedDepth && has_dot_products(rounded);
    // Without an instruction for it, widening costs more than the shorter read saves.
    for (const Type type : {Type::Char, Type::Half}) {
        if (rounds || instruction_set() == InstructionSet::baseline) break;
        if (const Packing narrow = pack_as(type, panels, weights.view(), transposed); narrow.is_exact)
            return narrow.cells;
    }
    return pack_as(rounds ? rounded : Type::Float, panels, weights.view(), transposed).cells;
}

void multiply_panels(const Matrix& out, const Matrix& x, const Matrix& panels) {
    const Panels packed = checked_panels(out, x, panels, 1, 1);
    if (out.nrow() != x.nrow()) fail(x, " times the panels ", panels, " cannot go into ", out);
    if (!out.empty()) multiply({{{}, out.view(), x.view()}, true}, packed);
}

void pack_and_multiply(const View& out, const View& x, const View& weights, bool transposed, float scale) {
    Panels panels{{}, x.ncol, 1, out.ncol};
    const Matrix packed = pack_as(Type::Float, panels, weights, transposed).cells;
    panels.cells = packed.view();
    if (scale != 1) ops::elementwise(ElementwiseOp::mul_elem, packed, {packed, double{scale}});
    multiply({{{}, out, x}, true}, panels);
}

void convolve_panels(ops::Packed out, ops::Packed in, const Matrix& panels, const kernels::Window& window,
                     Index groups) {
    const Panels packed = checked_panels(out.rows, in.rows, panels, ops::checked(window).size, groups);
    ops::int_column(out.starts, in.starts.nrow(), out.rows);
    const kernels::Windowed windowed{ops::as_packed(out.starts, out.rows), ops::as_packed(in.starts, in.rows), window};
    if (!out.rows.empty()) multiply({{windowed, out.rows.view(), in.rows.view()}, false}, packed);
}

}  // namespace nerv::host
