// Every reduction runs on double or 64-bit integer lanes, which also hold an index exactly.
#include "kernels/reduce.h"

#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/reduce.cc"
#include <hwy/foreach_target.h>

#include "host/rows.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

#include "kernels/reduce_formulas.h"

template <class Formula, class C>
class Reducing {
public:
    explicit Reducing(const kernels::Reduce& kernel) : kernel_(kernel), in_(kernel.in) {}

    void over_rows() const {
        parallel_for(in_.nrow, in_.size(), [&](Index first, Index stop) {
            if constexpr (Formula::kIndexed && kIsFloating<C>) {
                if (in_.type == type_of<C>()) return find_extremes(first, stop);
            }
            const Index apart = (stop - first) / kRowsAtOnce;
            for (Index i = first; i < first + apart; ++i) reduce_rows<kRowsAtOnce>(i, apart);
            for (Index i = first + kRowsAtOnce * apart; i < stop; ++i) reduce_rows<1>(i, 0);
        });
    }

    void over_all() const {
        const Index tasks = threads_for(in_.size());
        Saved shares(tasks * lanes(D()));
        run_tasks(tasks, [&](Index k) {
            const Tile tile = share_of(in_.nrow, in_.ncol, k, tasks);
            P total = start();
            for (Index i = tile.row; i < tile.row + tile.nrow; ++i) total = merge_row(total, i, tile.col, tile.ncol);
            shares.store(k * lanes(D()), total);
        });
        P total = start();
        for (Index k = 0; k < tasks; ++k) total = Formula::merge(total, shares.load(k * lanes(D())));
        write(0, total);
    }

    // Each task takes a band of rows and keeps a partial result for every column.
    void over_cols() const {
        const Index width = round_up(in_.ncol, 64);
        const Index bands = std::clamp<Index>(in_.nrow / 64, 1, threads_for(in_.size()));
        const Index strips = bands > 1 ? 1 : threads_for(in_.size());
        Saved partials(bands * width);
        run_tasks(bands * strips, [&](Index k) {
            const Index first = in_.nrow * (k / strips) / bands;
            const Index stop = in_.nrow * (k / strips + 1) / bands;
            const Tile strip = share_of(0, in_.ncol, k % strips, strips);
            merge_band(partials, k / strips * width, {first, strip.col, stop - first, strip.ncol});
        });
        for (Index j = 0; j < in_.ncol; j += lanes(D())) {
            P total = partials.load(j);
            for (Index band = 1; band < bands; ++band) total = Formula::merge(total, partials.load(band * width + j));
            partials.store(j, total);
        }
        for (Index j = 0; j < in_.ncol; ++j) put(j, partials.values[j], Formula::kPaired ? partials.extras[j] : 0);
    }

private:
    // From far apart: the memory delivers more to a core that reads at several places.
    static constexpr int kRowsAtOnce = 4;

    using W = Wide<C>;
    using D = hn::ScalableTag<W>;
    using V = hn::Vec<D>;
    using P = Partial<V, V>;

    struct Saved {
        explicit Saved(Index count) : values(count), extras(Formula::kPaired ? count : 0) {}

        HWY_INLINE P load(Index at) const {
            return {hn::LoadU(D(), &values[at]), Formula::kPaired ? hn::LoadU(D(), &extras[at]) : hn::Zero(D())};
        }

        HWY_INLINE void store(Index at, P partial) {
            hn::StoreU(partial.value, D(), &values[at]);
            if (Formula::kPaired) hn::StoreU(partial.extra, D(), &extras[at]);
        }

        std::vector<W> values, extras;
    };

    static HWY_INLINE P start() {
        return Formula::lift(hn::Set(D(), Formula::template kNeutral<W>), constant<V>(0x1p62));
    }

    static HWY_INLINE V load(const C* from, Index count) {
        const auto x = load_up_to(hn::Rebind<C, D>(), from, count, Formula::template kNeutral<C>);
        if constexpr (std::is_same_v<C, W>) {
            return x;
        } else {
            return hn::PromoteTo(D(), x);
        }
    }

    HWY_INLINE V centered(V x, Index i, Index j, Index count) const {
        if constexpr (Formula::kCentered) {
            if (kernel_.centers.data == nullptr) return x;
            if (kernel_.over == Over::cols) return x - load_up_to(D(), kernel_.centers.row<W>(0) + j, count);
            x = hn::IfThenElseZero(hn::FirstN(D(), count), x - hn::Set(D(), kernel_.center(i, j)));
        }
        return x;
    }

    // At most kStageSize elements of a row, as C.
    HWY_INLINE const C* span(Index i, Index j, Index count, C* buffer) const {
        if (in_.type == type_of<C>()) return in_.row<C>(i) + j;
        copy_block(view_of(buffer, 1, count), in_.block(i, j, 1, count));
        return buffer;
    }

    HWY_INLINE P merge_row(P total, Index i, Index first, Index count) const {
        // Two accumulators take turns, so that each merge need not wait for the last.
        P other = start();
        scan<1>(i, 0, first, count, [&](Index j, const V* values) NERV_INLINE_LAMBDA {
            const V places = hn::Iota(D(), 0) + hn::Set(D(), static_cast<W>(j));
            const P merged = Formula::merge(total, Formula::lift(values[0], places));
            total = other;
            other = merged;
        });
        return Formula::merge(total, other);
    }

    // Calls `visit(j, values)` on the vectors of a tile's columns, from kRows rows that lie `apart`.
    template <int kRows, class Visit>
    HWY_INLINE void scan(Index i, Index apart, Index first, Index count, const Visit& visit) const {
        HWY_ALIGN C buffers[kRows][kStageSize];
        for (Index done = 0; done < count; done += kStageSize) {
            const Index length = std::min(kStageSize, count - done);
            const C* rows[kRows];
#pragma GCC unroll 4
            for (int k = 0; k < kRows; ++k) rows[k] = span(i + k * apart, first + done, length, buffers[k]);
            const auto visit_at = [&](Index j, Index left) NERV_INLINE_LAMBDA {
                V values[kRows];
#pragma GCC unroll 4
                for (int k = 0; k < kRows; ++k)
                    values[k] = centered(load(rows[k] + j, left), i + k * apart, first + done + j, left);
                visit(first + done + j, values);
            };
            Index j = 0;
            for (; j + lanes(D()) <= length; j += lanes(D())) visit_at(j, lanes(D()));
            if (j < length) visit_at(j, length - j);
        }
    }

    // A row is merged in one order however many go with it, so equal rows give equal bits.
    template <int kRows>
    void reduce_rows(Index i, Index apart) const {
        P totals[kRows];
#pragma GCC unroll 4
        for (P& total : totals) total = start();
        scan<kRows>(i, apart, 0, in_.ncol, [&](Index j, const V* values) NERV_INLINE_LAMBDA {
            const V places = hn::Iota(D(), 0) + hn::Set(D(), static_cast<W>(j));
#pragma GCC unroll 4
            for (int k = 0; k < kRows; ++k) totals[k] = Formula::merge(totals[k], Formula::lift(values[k], places));
        });
#pragma GCC unroll 4
        for (int k = 0; k < kRows; ++k) write(i + k * apart, totals[k]);
    }

    // Two plain passes over a row are quicker than one that carries places along.
    void find_extremes(Index first, Index stop) const {
        for (Index i = first; i < stop; ++i) {
            const C top = row_extreme<std::is_base_of_v<Maximum, Formula>>(in_.row<C>(i), in_.ncol);
            const Index place = place_of_maximum(in_.row<C>(i), in_.ncol, top);
            kernel_.write<Formula>(i, in_.row<C>(i)[place], place);
        }
    }

    template <int kRows>
    HWY_INLINE void merge_down(Saved& partials, Index offset, Tile tile, Index i, Index apart) const {
        scan<kRows>(i, apart, tile.col, tile.ncol, [&](Index j, const V* values) NERV_INLINE_LAMBDA {
            P total = Formula::lift(values[0], hn::Zero(D()));
#pragma GCC unroll 4
            for (int k = 1; k < kRows; ++k) total = Formula::merge(total, Formula::lift(values[k], hn::Zero(D())));
            partials.store(offset + j, Formula::merge(partials.load(offset + j), total));
        });
    }

    void merge_band(Saved& partials, Index offset, Tile tile) const {
        for (Index j = 0; j < tile.ncol; j += lanes(D())) partials.store(offset + tile.col + j, start());
        const Index apart = tile.nrow / kRowsAtOnce;
        for (Index i = 0; i < apart; ++i) merge_down<kRowsAtOnce>(partials, offset, tile, tile.row + i, apart);
        for (Index i = kRowsAtOnce * apart; i < tile.nrow; ++i) merge_down<1>(partials, offset, tile, tile.row + i, 0);
    }

    // Merges the lanes, by a butterfly of exchanges, into result number `place`.
    HWY_INLINE void write(Index place, P partial) const {
        const hn::RebindToSigned<D> di;
#pragma GCC unroll 4
        for (Index distance = lanes(D()) / 2; distance > 0; distance /= 2) {
            const auto partner = hn::IndicesFromVec(D(), hn::Xor(hn::Iota(di, 0), hn::Set(di, distance)));
            partial = Formula::merge(
                partial, P{hn::TableLookupLanes(partial.value, partner), hn::TableLookupLanes(partial.extra, partner)});
        }
        put(place, hn::GetLane(partial.value), hn::GetLane(partial.extra));
    }

    // The general way, to any type, takes longer than summing a short row.
    HWY_INLINE void put(Index place, W value, W extra) const {
        if (!is_plain_) return kernel_.write<Formula>(place, value, extra);
        kernel_.out.row<C>(0)[place * out_step_] = convert<C>(value);
    }

    const kernels::Reduce& kernel_;
    const View in_;
    const bool is_plain_ = !Formula::kPaired && kernel_.out.type == type_of<C>() && kernel_.divisor == 1 &&
                           !kernel_.accumulate && !kernel_.take_root;
    const Index out_step_ = kernel_.over == Over::rows ? kernel_.out.stride : 1;
};

template <class Formula, Reduction kReduction>
void reduce_by_type(const kernels::Reduce& kernel) {
    with_compute(kernel.in.type, [&]<class C>() {
        if constexpr (kIsFloating<C> || takes_integers(kReduction)) {
            const Reducing<Formula, C> reducing(kernel);
            if (kernel.over == Over::rows) return reducing.over_rows();
            if constexpr (!Formula::kIndexed) kernel.over == Over::cols ? reducing.over_cols() : reducing.over_all();
        }
    });
}

void reduce(const kernels::Reduce& given) {
    kernels::Reduce kernel = given;
    // Audio is a column, which would fill one lane of each vector.
    if (kernel.over == Over::cols && kernel.in.ncol == 1 && kernel.in.contiguous()) {
        kernel.over = Over::rows;
        kernel.in = kernel.in.flat();
    }
    switch (kernel.reduction) {
#define NERV_CASE(name, Formula, ...) \
    case Reduction::name: return reduce_by_type<Formula, Reduction::name>(kernel);
        NERV_REDUCTIONS(NERV_CASE)
#undef NERV_CASE
    }
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(reduce));

}  // namespace
}  // namespace nerv::host
#endif
