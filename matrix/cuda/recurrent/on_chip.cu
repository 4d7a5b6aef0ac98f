// A recurrent layer's whole time loop as one kernel. The recurrent weights and each unit's state stay on chip.
#include "cuda/recurrent/exact.cuh"
#include "cuda/recurrent/rounded.cuh"

namespace nerv::cuda {
namespace team {
namespace {

using kernels::BackwardSweep;
using kernels::ForwardSweep;
using kernels::kKeptValues;
using kernels::Sweep;

template <class Formulas, class Product>
__global__ void __launch_bounds__(kThreads, 1) advance(const ForwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    __shared__ GateSums parts[kWarps];
    const Member me(s, mail);
    const Product product(WeightShare<kGates>(s, me.direction), me, mail);

    float input_bias[kGates] = {};
    float recurrent_bias[kGates] = {};
    float hidden = 0;
    float memory = 0;
    if (me.exists) {
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            input_bias[g] = s.input_bias.row<float>(0)[me.col(s, kGates, g)];
            recurrent_bias[g] = s.recurrent_bias.row<float>(0)[me.col(s, kGates, g)];
        }
        hidden = s.hidden.row<float>(me.utterance)[me.col(s)];
        memory = s.memory.row<float>(me.utterance)[me.col(s)];
    }
    product.send(0, hidden);

    const int frames = static_cast<int>(s.frames);
    ForwardTracks<Formulas, float> tracks(s, me, 0);
    for (int step = 0; step < frames; ++step, tracks.advance()) {
        const bool is_real = me.steps.has(step);
        const bool looks_ahead = me.steps.has(step + kLookAhead);
        float kept[kKeptValues] = {};
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            if (is_real) kept[g] = tracks.kept(s, g);
            if (looks_ahead) prefetch(&tracks.kept(s, g, kLookAhead));
        }

        product.multiply(parts[me.warp], step, me);
        __syncthreads();

        float recurrent[4] = {};
#pragma unroll
        for (const auto& of_warp : parts) {
            const float4 part = of_warp[me.warp][me.lane];
            recurrent[0] += part.x;
            recurrent[1] += part.y;
            recurrent[2] += part.z;
            recurrent[3] += part.w;
        }
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            kept[g] += input_bias[g];
            recurrent[g] = recurrent[g] * product.scale() + recurrent_bias[g];
        }
        if (is_real) hidden = Formulas::forward(kept, recurrent, memory);
        product.send(step + 1, hidden);
        if (me.exists) tracks.store(s, is_real, step + 1 == frames, kept, hidden);
        __syncthreads();
    }
    if (!me.exists) return;
    s.hidden.row<float>(me.utterance)[me.col(s)] = hidden;
    s.memory.row<float>(me.utterance)[me.col(s)] = memory;
}

// Each quarter of a warp sums every fourth writer's, and the quarters then trade.
__device__ __forceinline__ float receive_error(const ErrorBox& inbox, int step, const Member& me) {
    uint4 parts[kMostMembers / 4];
    inbox.receive(parts, step, 4 * kThreads, (me.members - me.lane / 8 + 3) / 4);
    const auto sum = [&](unsigned uint4::* word) {
        return (__uint_as_float(parts[0].*word) + __uint_as_float(parts[1].*word)) +
               (__uint_as_float(parts[2].*word) + __uint_as_float(parts[3].*word));
    };
    return me.trade(me.trade(sum(&uint4::x), sum(&uint4::y), 8), me.trade(sum(&uint4::z), sum(&uint4::w), 8), 16);
}

template <class Formulas, class Product>
__global__ void __launch_bounds__(kThreads, 1) retreat(const BackwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    const Member me(s, mail);
    const Product product(WeightShare<kGates>(s, me.direction), me, mail);
    const ErrorBox inbox(mail, blockIdx.x * kErrorWords + me.lane / 8 * kThreads + me.warp * kWarp + me.lane % 8 * 4);

    float carry = 0;
    const int frames = static_cast<int>(s.frames);
    BackwardTracks<Formulas, float> tracks(s, me, frames - 1);
    for (int turn = 0; turn < frames; ++turn, tracks.retreat()) {
        const int step = frames - 1 - turn;
        const bool is_real = me.steps.has(step);
        float kept[kKeptValues] = {};
        float error = 0;
        if (is_real) {
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) kept[k] = tracks.kept(s, k);
            error = *tracks.output_error.get();
        }
        if (me.steps.has(step - kLookAhead)) {
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) prefetch(&tracks.kept(s, k, -kLookAhead));
            prefetch(tracks.output_error.get(-kLookAhead));
        }

        if (turn > 0) error += receive_error(inbox, turn - 1, me);
        float errors[4] = {};
        const float last = is_real ? Formulas::backward(errors, kept, error, carry) : 0;
        product.send(turn, {errors[0], errors[1], kGates == 3 ? last : errors[2], errors[3]}, me);
        if (me.exists) tracks.store(s, errors, last);
    }
}

Index members_for(const Sweep& s) { return ceil_div(s.units, kWarp); }

template <class Product, class Arguments>
bool run(void (*kernel)(Arguments, Mail), const Arguments& s, Index words_a_member) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel));
    const Index members = members_for(s);
    const Teams teams{.count = s.directions * ceil_div(s.batch, kUtterances),
                      .members = members,
                      .box_words = members * words_a_member,
                      .shared_bytes = Product::shared_bytes(members)};
    return attributes.ptxVersion >= 80 && start_teams(kernel, teams, s);
}

template <class Formulas, class Product>
bool run(const ForwardSweep& s) {
    return run<Product>(advance<Formulas, Product>, s, Product::kWords);
}

template <class Formulas, class Product>
bool run(const BackwardSweep& s) {
    return run<Product>(retreat<Formulas, Product>, s, kErrorWords);
}

template <template <int> class Exact, template <int> class Rounded, class Arguments>
bool choose_and_run(const Arguments& s) {
    if (s.gates.type != Type::Float || members_for(s) > kMostMembers || std::max(s.frames, s.batch) > 1 << 30)
        return false;
    const auto with = [&]<class Formulas>() {
        return s.precision == Precision::fp32 ? run<Formulas, Exact<Formulas::kGates>>(s)
                                              : run<Formulas, Rounded<Formulas::kGates>>(s);
    };
    return s.cell == kernels::Cell::lstm ? with.template operator()<Lstm>() : with.template operator()<Gru>();
}

}  // namespace
}  // namespace team

bool sweep_on_chip(const kernels::ForwardSweep& s) {
    return team::choose_and_run<team::ExactForward, team::RoundedForward>(s);
}

bool sweep_on_chip(const kernels::BackwardSweep& s) {
    return team::choose_and_run<team::ExactBackward, team::RoundedBackward>(s);
}

}  // namespace nerv::cuda
