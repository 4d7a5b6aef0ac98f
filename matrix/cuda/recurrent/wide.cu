// A wide recurrent layer's whole time loop as one kernel, with its weights spread over the GPU's shared memory.
#include <algorithm>
#include <array>

#include "cuda/recurrent/wide_plan.cuh"
#include "cuda/recurrent/wide_product.cuh"

namespace nerv::cuda {
namespace wide {
namespace {

using kernels::BackwardSweep;
using kernels::ForwardSweep;
using kernels::kKeptValues;
using kernels::Sweep;

/// One unit's values among those of its quad.
template <int kCount>
struct OfUnit {
    float at[kCount];

    __device__ OfUnit(const Quad* quads, int unit) {
#pragma unroll
        for (int k = 0; k < kCount; ++k) at[k] = quads[k].at[unit];
    }

    __device__ void put(Quad* quads, int unit) const {
#pragma unroll
        for (int k = 0; k < kCount; ++k) quads[k].at[unit] = at[k];
    }
};

/// A thread's quads in a matrix of T that has `kValues` for each unit, such as one for each gate.
template <int kValues, class T = float>
class Quads {
public:
    __device__ Quads(const Sweep& s, const Member& me, const View& view)
        : first_(view.row<T>(0) + me.col(s, kValues)),
          stride_(static_cast<int>(view.stride)),
          units_(static_cast<int>(s.units)) {
        asm volatile("" : "+l"(first_));
        __builtin_assume(__isGlobal(first_));
    }

    template <class Count>
    __device__ __forceinline__ void load(Quad* quads, int row, Count count) const {
#pragma unroll
        for (int k = 0; k < kValues; ++k) quads[k] = Quad::load(at(row, k), count);
    }

    __device__ __forceinline__ void look_ahead(int row) const {
#pragma unroll
        for (int k = 0; k < kValues; ++k) prefetch(at(row, k));
    }

    template <class Count>
    __device__ __forceinline__ void store(const Quad* quads, int row, Count count) const {
#pragma unroll
        for (int k = 0; k < kValues; ++k) {
            const float* of = quads[k].at;
            Pack<T, kQuad>{{T(of[0]), T(of[1]), T(of[2]), T(of[3])}}.store(at(row, k), count);
        }
    }

private:
    __device__ T* at(int row, int k) const { return first_ + Index{row} * stride_ + k * units_; }

    T* first_;
    int stride_, units_;
};

/// What the forward pass keeps for the backward one.
template <int kGates>
struct Kept {
    Quads<kGates> gates;
    Quads<kKeptValues - kGates> extras;

    __device__ Kept(const Sweep& s, const Member& me) : gates(s, me, s.gates), extras(s, me, s.extras) {}
};

template <class Formulas, class Format>
__global__ void __launch_bounds__(kThreads, 1) advance(const Job<ForwardSweep> job, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    const ForwardSweep& s = job.sweep;
    const Member me(s, job.layout, mail);
    const int place = me.group * job.layout.vector_words();
    const Product<Format> product(job, me, mail, place);
    const Pigeonhole<Format::kStamp> outbox(
        mail, place + Layout::vector_place(me.slot, static_cast<int>(me.number) / Format::kValues));

    __shared__ Quad input_bias[kGates][kMostTiles];
    __shared__ Quad recurrent_bias[kGates][kMostTiles];
    if (me.group == 0 && me.slot == 0) {
        for (int g = 0; g < kGates; ++g) {
            input_bias[g][me.tile] = Quad::load(s.input_bias.row<float>(0) + me.col(s, kGates, g), me.count);
            recurrent_bias[g][me.tile] = Quad::load(s.recurrent_bias.row<float>(0) + me.col(s, kGates, g), me.count);
        }
    }
    __syncthreads();
    if (me.slots <= 0) return;

    Quad hidden = Quad::load(s.hidden.row<float>(me.utterance) + me.col(s), me.count);
    Quad memory = Quad::load(s.memory.row<float>(me.utterance) + me.col(s), me.count);
    if (me.has_quad()) send_quads<Format, 1>(outbox, 0, &hidden);

    const Kept<kGates> at(s, me);
    const Quads<1> output(s, me, s.output);
    const Quads<1, typename Format::Factor> previous(s, me, s.previous);
    Quad kept[kKeptValues] = {};
    if (me.steps.has(0)) at.gates.load(kept, me.first_row, me.count);

    const int frames = static_cast<int>(s.frames);
    for (int step = 0, row = me.first_row; step < frames; ++step, row += me.pitch) {
        const bool is_real = me.steps.has(step);
        me.wait_for_group();

        Quad recurrent[4] = {};
        product.multiply(recurrent, step, me);
        if (is_real) {
#pragma unroll
            for (int g = 0; g < kGates; ++g) {
                add(kept[g], input_bias[g][me.tile]);
                add(recurrent[g], recurrent_bias[g][me.tile]);
            }
#pragma unroll
            for (int unit = 0; unit < kQuad; ++unit) {
                OfUnit<kKeptValues> own(kept, unit);
                hidden.at[unit] = Formulas::forward(own.at, OfUnit<kGates>(recurrent, unit).at, memory.at[unit]);
                own.put(kept, unit);
            }
        }
        if (me.has_quad()) send_quads<Format, 1>(outbox, step + 1, &hidden);

        const auto move = [&](auto count) {
            const Quad shown = is_real ? hidden : Quad{};
            output.store(&shown, row, count);
            if (step + 1 < frames) previous.store(&hidden, row + me.pitch, count);
            if (is_real) {
                at.gates.store(kept, row, count);
                at.extras.store(kept + kGates, row, count);
            }
            if (me.steps.has(step + 1)) at.gates.load(kept, row + me.pitch, count);
            if (me.steps.has(step + kLookAhead)) at.gates.look_ahead(row + kLookAhead * me.pitch);
        };
        if (me.count > 0) job.is_aligned ? move(WholePack{}) : move(me.count);
    }
    product.finish(me);
    hidden.store(s.hidden.row<float>(me.utterance) + me.col(s), me.count);
    memory.store(s.memory.row<float>(me.utterance) + me.col(s), me.count);
}

/// The parts of errors that four peers send each other. They lie by reader, writer and thread, and the stamp takes
/// their last bit, as one more rounding of the sum would.
class Parts {
public:
    __device__ Parts(const Layout& layout, const Member& me, const Mail& mail, int place)
        : words_(layout.part_words()),
          outbox_(mail, place + (me.block / kPeers * kPeers * kPeers + me.block % kPeers) * words_ + me.thread * kQuad),
          inbox_(mail, place + me.block * kPeers * words_ + me.thread * kQuad) {}

    /// Gives the error of the thread's own quad. The whole warp must call this.
    __device__ __forceinline__ Quad exchange(const Quad (&for_peers)[kPeers], int turn, const Member& me) const {
        if (me.has_quad()) {
#pragma unroll
            for (int k = 0; k < kPeers; ++k) {
                outbox_.send(turn, k * kPeers * words_, std::bit_cast<uint4>(for_peers[k]));
            }
        }
        uint4 words[kPeers];
        inbox_.receive(words, turn, words_, me.has_quad() ? kPeers : 0);
        float4 parts[kPeers];
#pragma unroll
        for (int k = 0; k < kPeers; ++k) parts[k] = std::bit_cast<float4>(words[k]);
        return sum_of(parts);
    }

private:
    int words_;
    Pigeonhole<1> outbox_, inbox_;
};

// No block gets two steps ahead of another, as the mail demands: between them its peers have read from every block.
template <class Formulas, class Format>
__global__ void __launch_bounds__(kThreads, 1) retreat(const Job<BackwardSweep> job, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    const BackwardSweep& s = job.sweep;
    const Layout& layout = job.layout;
    const Member me(s, layout, mail);
    const auto quarter = [&](int k) { return me.group * layout.backward_words() + k * layout.vector_words(); };
    const Product<Format> product(job, me, mail, quarter(me.block % kPeers));
    const int quad = static_cast<int>(me.number) / kQuad;
    const Pigeonhole<Format::kStamp> outbox(
        mail, quarter(quad / layout.quads_a_quarter()) +
                  Layout::vector_place(me.slot, quad % layout.quads_a_quarter() * 4 * kQuad / Format::kValues));
    const Parts parts(layout, me, mail, quarter(kPeers));
    __syncthreads();
    if (me.slots <= 0) return;

    const Kept<kGates> at(s, me);
    const Quads<1> output_error(s, me, s.output_error);
    const Quads<kGates, typename Format::Factor> input_errors(s, me, s.input_errors);
    const Quads<kGates, typename Format::Factor> recurrent_errors(s, me, s.recurrent_errors);
    Quad kept[kKeptValues] = {};
    Quad error{};
    Quad carry{};
    const auto load = [&](int step, int row, auto count) {
        if (!me.steps.has(step)) return;
        at.gates.load(kept, row, count);
        at.extras.load(kept + kGates, row, count);
        output_error.load(&error, row, count);
    };
    const int frames = static_cast<int>(s.frames);
    const int last_row = me.first_row + (frames - 1) * me.pitch;
    load(frames - 1, last_row, me.count);

    for (int turn = 0, row = last_row; turn < frames; ++turn, row -= me.pitch) {
        const int step = frames - 1 - turn;
        const bool is_real = me.steps.has(step);
        me.wait_for_group();

        if (turn > 0) {
            Quad for_peers[kPeers] = {};
            product.multiply(for_peers, turn - 1, me);
            add(error, parts.exchange(for_peers, turn - 1, me));
        }
        Quad errors[4] = {};
        Quad last{};
        if (is_real) {
#pragma unroll
            for (int unit = 0; unit < kQuad; ++unit) {
                OfUnit<kGates> own(errors, unit);
                last.at[unit] =
                    Formulas::backward(own.at, OfUnit<kKeptValues>(kept, unit).at, error.at[unit], carry.at[unit]);
                own.put(errors, unit);
            }
        }
        const Quad recurrent[4] = {errors[0], errors[1], Formulas::kSumsDiffer ? last : errors[2], errors[3]};
        if (me.has_quad()) send_quads<Format, 4>(outbox, turn, recurrent);

        const auto move = [&](auto count) {
            load(step - 1, row - me.pitch, count);
            input_errors.store(errors, row, count);
            if (Formulas::kSumsDiffer) recurrent_errors.store(recurrent, row, count);
            if (!me.steps.has(step - kLookAhead)) return;
            at.gates.look_ahead(row - kLookAhead * me.pitch);
            at.extras.look_ahead(row - kLookAhead * me.pitch);
            output_error.look_ahead(row - kLookAhead * me.pitch);
        };
        if (me.count > 0) job.is_aligned ? move(WholePack{}) : move(me.count);
    }
    product.finish(me);
}

/// The matrices that have a row for each frame.
auto framed(const ForwardSweep& s) { return std::array{s.gates, s.extras, s.output, s.previous}; }
auto framed(const BackwardSweep& s) {
    return std::array{s.gates, s.extras, s.output_error, s.input_errors, s.recurrent_errors};
}

template <class Format, class AnySweep>
bool run(void (*kernel)(Job<AnySweep>, Mail), const AnySweep& s) {
    constexpr bool kBackward = std::is_same_v<AnySweep, BackwardSweep>;
    constexpr Index kLoad = sizeof(uint4);
    if (attributes_of(kernel).ptxVersion < 80) return false;
    const std::optional<Layout> layout = choose_layout<Format>(s, shared_room(kernel) / kLoad);
    if (!layout) return false;

    const Index loads = Index{s.directions} * layout->members * layout->share_size();
    const Scratch<uint4> weights(loads);
    start_each(arrange<Format>, loads, weights.get(), Sweep(s), *layout, kBackward);
    const auto holds_quads = [](const View& view) { return view.alignment() >= kQuad * size_of(view.type); };
    const bool is_aligned = s.units % kQuad == 0 && std::ranges::all_of(framed(s), holds_quads);
    const Teams teams{.count = team_count(s),
                      .members = layout->members,
                      .box_words = Index{kGroups} * (kBackward ? layout->backward_words() : layout->vector_words()),
                      .shared_bytes = kLoad * (sums_size(layout->tiles) + layout->resident * layout->panel_size())};
    return start_teams(kernel, teams, Job<AnySweep>{s, *layout, weights.get(), is_aligned});
}

template <class Formulas, class Format>
bool run(const ForwardSweep& s) {
    return run<Format>(advance<Formulas, Format>, s);
}

template <class Formulas, class Format>
bool run(const BackwardSweep& s) {
    return run<Format>(retreat<Formulas, Format>, s);
}

template <class AnySweep>
bool choose_and_run(const AnySweep& s) {
    const auto fits_int = [](const View& view) { return std::max(view.nrow, view.stride) <= 1 << 28; };
    if (s.gates.type != Type::Float || !std::ranges::all_of(framed(s), fits_int)) return false;
    // The precision may have changed since the forward pass chose the factors' type.
    const bool is_rounded = framed(s).back().type == Type::BFloat16;
    const auto with = [&]<class Formulas>() {
        if (is_rounded) return run<Formulas, Bf16>(s);
        return s.precision == Precision::fp32 ? run<Formulas, Fp32>(s) : run<Formulas, Tf32>(s);
    };
    return s.cell == kernels::Cell::lstm ? with.template operator()<Lstm>() : with.template operator()<Gru>();
}

}  // namespace
}  // namespace wide

bool sweep_wide(const kernels::ForwardSweep& s) { return wide::choose_and_run(s); }
bool sweep_wide(const kernels::BackwardSweep& s) { return wide::choose_and_run(s); }

}  // namespace nerv::cuda
