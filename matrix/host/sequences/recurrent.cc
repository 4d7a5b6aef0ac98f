// The time loop of a recurrent layer. The weights are packed once, in panels of three vectors of units. A step then
// sums four utterances by one panel in registers, and works out those units' gates while the sums are at hand.
#include "kernels/recurrent.h"

#include "core/kernel.h"
#include "core/matrix.h"
#include "host/parallel.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/sequences/recurrent.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

#include "kernels/elementwise_formulas.h"

template <class V>
HWY_INLINE V logistic(V x) {
    return Sigmoid::apply(x);
}

#include "kernels/recurrent_formulas.h"

using kernels::BackwardSweep;
using kernels::ForwardSweep;
using kernels::kKeptValues;
using kernels::Sweep;

constexpr Index kTileRows = 4;
constexpr Index kPanelVectors = 3;
template <class T>
constexpr Index kPanelUnits = kPanelVectors * hn::MaxLanes(hn::ScalableTag<T>());

/// A few utterances, and the units of one panel, at one step.
struct Patch {
    Index direction, step, first, count, panel;
};

template <Index kRows, class T>
HWY_NOINLINE void multiply_rows(T* out, const T* const* rows, const T* panel, Index depth) {
    const hn::ScalableTag<T> d;
    hn::Vec<decltype(d)> sums[kRows * kPanelVectors];
#pragma GCC unroll 16
    for (auto& sum : sums) sum = hn::Zero(d);
#pragma GCC unroll 2
    for (Index k = 0; k < depth; ++k, panel += kPanelUnits<T>) {
#pragma GCC unroll 16
        for (Index s = 0; s < kRows * kPanelVectors; ++s) {
            const auto weights = hn::Load(d, panel + s % kPanelVectors * lanes(d));
            sums[s] = hn::MulAdd(hn::Set(d, rows[s / kPanelVectors][k]), weights, sums[s]);
        }
    }
#pragma GCC unroll 16
    for (Index s = 0; s < kRows * kPanelVectors; ++s) hn::Store(sums[s], d, out + s * lanes(d));
}

/// out = a panel, for `a` of up to kTileRows rows.
template <class T>
void multiply(T* out, const View& a, const T* panel) {
    const T* rows[kTileRows];
    for (Index i = 0; i < kTileRows; ++i) rows[i] = a.row<T>(std::min(i, a.nrow - 1));
    a.nrow == 1 ? multiply_rows<1>(out, rows, panel, a.ncol) : multiply_rows<kTileRows>(out, rows, panel, a.ncol);
}

/// A row for each panel of each direction. Forward it holds the weights into the panel's units, gate after gate;
/// backward, the weights out of them.
template <class T>
Matrix pack(const Sweep& s, bool backward) {
    constexpr Index kUnits = kPanelUnits<T>;
    constexpr Index kRun = 16;
    const Index panels = ceil_div(s.units, kUnits);
    const Matrix packed(kHost, type_of<T>(), s.directions * panels, round_up(s.width() * kUnits, kRun), Fill::none);
    const View out = packed.view();
    parallel_for(out.nrow, 2 * out.size(), [&](Index first, Index stop) {
        for (Index p = first; p < stop; ++p) {
            const View weights = s.weights.block(0, p / panels * s.width(), s.units, s.width());
            const Index unit = p % panels * kUnits;
            const Index count = std::min(kUnits, s.units - unit);
            T* to = out.row<T>(p);
            if (count < kUnits) std::fill_n(to, out.ncol, T{0});
            for (Index k = 0; !backward && k < s.width(); ++k) {
                std::copy_n(weights.row<T>(k % s.units) + k / s.units * s.units + unit, count, to + k * kUnits);
            }
            for (Index run = 0; backward && run < s.width(); run += kRun) {
                for (Index j = 0; j < count; ++j) {
                    const T* from = weights.row<T>(unit + j);
                    for (Index k = run; k < std::min(run + kRun, s.width()); ++k) to[k * kUnits + j] = from[k];
                }
            }
        }
    });
    return packed;
}

/// A patch's pieces are too short and scattered for the processor to foresee. These come during its product.
template <class T>
HWY_INLINE void prefetch(const Sweep& s, const Patch& patch, Index frame, std::initializer_list<const View*> views) {
    constexpr Index kLine = 64 / sizeof(T);
    const Index first = patch.panel * kPanelUnits<T>;
    const Index last = std::min(s.units, first + kPanelUnits<T>) - 1;
    for (const View* view : views) {
        const Index width = view->ncol / s.directions;
        for (Index b = patch.first; b < patch.first + patch.count; ++b) {
            const T* row = view->row<T>(frame * s.batch + b) + patch.direction * width;
            for (Index col = 0; col < width; col += s.units) {
                for (Index unit = last; unit >= first; unit -= kLine) __builtin_prefetch(row + col + unit, 0, 2);
            }
        }
    }
}

bool has_frames(const Sweep& s, const Patch& patch, Index frame) {
    for (Index b = patch.first; b < patch.first + patch.count; ++b) {
        if (frame < s.lengths[b]) return true;
    }
    return false;
}

template <class Formulas, class T>
void advance(const ForwardSweep& s, const Patch& patch, const T* panel) {
    constexpr int kGates = Formulas::kGates;
    constexpr Index kUnits = kPanelUnits<T>;
    const hn::ScalableTag<T> d;
    using V = hn::Vec<decltype(d)>;
    const Index frame = s.frame(patch.direction, patch.step);
    const Index side = patch.direction * s.units;
    prefetch<T>(s, patch, frame, {&s.gates, &s.extras, &s.output});
    HWY_ALIGN T sums[kGates][kTileRows * kUnits];
    for (int g = 0; g < kGates && has_frames(s, patch, frame); ++g) {
        multiply(sums[g], s.previous.block(frame * s.batch + patch.first, side, patch.count, s.units),
                 panel + g * s.units * kUnits);
    }
    for (Index b = patch.first; b < patch.first + patch.count; ++b) {
        const Index row = frame * s.batch + b;
        const bool is_real = frame < s.lengths[b];
        for (Index j = 0, unit = patch.panel * kUnits; j < kUnits && unit < s.units; j += lanes(d), unit += lanes(d)) {
            const auto load = [&](const T* from) { return load_up_to(d, from + unit, s.units - unit); };
            const auto store = [&](V x, T* to) { store_up_to(x, d, to + unit, s.units - unit); };
            V hidden = load(s.hidden.row<T>(b) + side);
            if (is_real) {
                V kept[kKeptValues];
                V recurrent[kGates];
#pragma GCC unroll 8
                for (int g = 0; g < kGates; ++g) {
                    const Index col = (side * kGates) + g * s.units;
                    kept[g] = load(s.gates.row<T>(row) + col) + load(s.input_bias.row<T>(0) + col);
                    recurrent[g] =
                        hn::Load(d, sums[g] + (b - patch.first) * kUnits + j) + load(s.recurrent_bias.row<T>(0) + col);
                }
                V memory = load(s.memory.row<T>(b) + side);
                hidden = Formulas::forward(kept, recurrent, memory);
#pragma GCC unroll 8
                for (int k = 0; k < kKeptValues; ++k) store(kept[k], s.kept<T, kGates>(k, row, patch.direction));
                store(memory, s.memory.row<T>(b) + side);
                store(hidden, s.hidden.row<T>(b) + side);
            }
            store(is_real ? hidden : hn::Zero(d), s.output.row<T>(row) + side);
            if (patch.step + 1 == s.frames) continue;
            store(hidden, s.previous.row<T>(s.frame(patch.direction, patch.step + 1) * s.batch + b) + side);
        }
    }
}

template <class Formulas, class T>
void retreat(const BackwardSweep& s, const Patch& patch, const T* panel, const View& carries) {
    constexpr int kGates = Formulas::kGates;
    constexpr Index kUnits = kPanelUnits<T>;
    const hn::ScalableTag<T> d;
    using V = hn::Vec<decltype(d)>;
    const Index frame = s.frame(patch.direction, s.frames - 1 - patch.step);
    const Index side = patch.direction * s.units;
    prefetch<T>(s, patch, frame, {&s.gates, &s.extras, &s.output_error, &s.input_errors});
    HWY_ALIGN T sums[kTileRows * kUnits] = {};
    if (patch.step > 0 && has_frames(s, patch, frame)) {
        const Index later = s.frame(patch.direction, s.frames - patch.step) * s.batch + patch.first;
        multiply(sums, s.recurrent_errors.block(later, side * kGates, patch.count, s.width()), panel);
    }
    for (Index b = patch.first; b < patch.first + patch.count; ++b) {
        const Index row = frame * s.batch + b;
        const bool is_real = frame < s.lengths[b];
        for (Index j = 0, unit = patch.panel * kUnits; j < kUnits && unit < s.units; j += lanes(d), unit += lanes(d)) {
            const auto load = [&](const T* from) { return load_up_to(d, from + unit, s.units - unit); };
            const auto store = [&](V x, T* to) { store_up_to(x, d, to + unit, s.units - unit); };
            V errors[kGates];
            V last = hn::Zero(d);
#pragma GCC unroll 8
            for (V& error : errors) error = last;
            if (is_real) {
                V kept[kKeptValues];
#pragma GCC unroll 8
                for (int k = 0; k < kKeptValues; ++k) kept[k] = load(s.kept<T, kGates>(k, row, patch.direction));
                const V from_later = hn::Load(d, sums + (b - patch.first) * kUnits + j);
                V carry = load(carries.row<T>(b) + side);
                last = Formulas::backward(errors, kept, load(s.output_error.row<T>(row) + side) + from_later, carry);
                store(carry, carries.row<T>(b) + side);
            }
#pragma GCC unroll 8
            for (int g = 0; g < kGates; ++g) {
                const Index col = (side * kGates) + g * s.units;
                store(errors[g], s.input_errors.row<T>(row) + col);
                if (Formulas::kSumsDiffer)
                    store(g + 1 < kGates ? errors[g] : last, s.recurrent_errors.row<T>(row) + col);
            }
        }
    }
}

/// Calls `visit(patch, its packed weights)` on every patch, step after step. Directions and utterances need nothing
/// from each other, so threads that have some to themselves never meet. Any more threads must share each step's units.
template <class T>
void for_each_patch(const Sweep& s, const View& packed, const std::function<void(const Patch&, const T*)>& visit) {
    const Index panels = packed.nrow / s.directions;
    const Index tiles = ceil_div(s.batch, kTileRows);
    const auto visit_tiles = [&](Index step, Index p, Index first, Index stop) {
        for (Index b = first * kTileRows; b < std::min(stop * kTileRows, s.batch); b += kTileRows) {
            visit({p / panels, step, b, std::min(kTileRows, s.batch - b), p % panels}, packed.row<T>(p));
        }
    };
    const Index step_cost = tiles * packed.size() / 2;
    if (threads_for(step_cost) > s.directions * tiles) {
        for (Index step = 0; step < s.frames; ++step) {
            parallel_for(packed.nrow, step_cost, [&](Index first, Index stop) {
                for (Index p = first; p < stop; ++p) visit_tiles(step, p, 0, tiles);
            });
        }
        return;
    }
    parallel_for(s.directions * tiles, s.frames * step_cost, [&](Index first, Index stop) {
        for (Index direction = first / tiles; direction * tiles < stop; ++direction) {
            const Index before = direction * tiles;
            for (Index step = 0; step < s.frames; ++step) {
                for (Index p = direction * panels; p < (direction + 1) * panels; ++p) {
                    visit_tiles(step, p, std::max<Index>(first - before, 0), stop - before);
                }
            }
        }
    });
}

void sweep_forward(const ForwardSweep& s) {
    with_cell(s, [&]<class Formulas, class T>() {
        for_each_patch<T>(s, pack<T>(s, false).view(),
                          [&](const Patch& patch, const T* panel) { advance<Formulas>(s, patch, panel); });
    });
}

void sweep_backward(const BackwardSweep& s) {
    const Matrix carries(kHost, s.gates.type, s.batch, s.directions * s.units);
    const View view = carries.view();
    with_cell(s, [&]<class Formulas, class T>() {
        for_each_patch<T>(s, pack<T>(s, true).view(),
                          [&](const Patch& patch, const T* panel) { retreat<Formulas>(s, patch, panel, view); });
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(sweep_forward), NERV_DISPATCH(sweep_backward));

}  // namespace
}  // namespace nerv::host
#endif
