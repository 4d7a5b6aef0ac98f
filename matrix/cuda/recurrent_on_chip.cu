// A recurrent layer's whole time loop as one kernel, with the recurrent weights in registers.
//
// A team of blocks takes eight utterances in one direction. Each block has 32 units, and a thread one unit of one
// utterance, whose state stays in its registers. At every step the blocks of a team send each other mail through global
// memory: forward their hidden values, and backward their parts of the sums that give each unit's error.
#include "cuda/mail.cuh"
#include "cuda/recurrent.cuh"
#include "cuda/resident_weights.cuh"

namespace nerv::cuda {
namespace {

using kernels::BackwardSweep;
using kernels::ForwardSweep;
using kernels::kKeptValues;
using kernels::Sweep;

constexpr int kWarps = kThreads / kWarp;
constexpr int kTeamUtterances = kWarps;
/// Each warp deals with two blocks of its team.
constexpr int kMostMembers = 2 * kWarps;
/// Loads from memory would hold up the mail behind them, so the cache is filled this many steps ahead.
constexpr int kLookAhead = 4;

__device__ void prefetch(const float* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

struct Member : Unit {
    int warp = static_cast<int>(threadIdx.x / kWarp);
    int lane = static_cast<int>(threadIdx.x % kWarp);
    int members = static_cast<int>(gridDim.x);
    bool exists;
    int first_step, length;

    __device__ Member(const Sweep& s, const Mail& mail) {
        const int team = mail.first_team + static_cast<int>(blockIdx.y);
        direction = team % s.directions;
        utterance = team / s.directions * kTeamUtterances + warp;
        number = blockIdx.x * kWarp + lane;
        exists = utterance < s.batch && number < s.units;
        length = exists ? static_cast<int>(s.lengths[utterance]) : 0;
        first_step = direction == 0 ? 0 : static_cast<int>(s.frames) - length;
    }

    __device__ bool has_frame(int step) const {
        return static_cast<unsigned>(step - first_step) < static_cast<unsigned>(length);
    }
};

// Forward, a box holds Half values by block, utterance and unit. They lie within [-1, 1], which leaves the top bit of
// the exponent free for the stamp.
constexpr int kHiddenWords = kThreads / 2;
constexpr unsigned kHiddenStamp = 1U << 14;

__device__ void send_hidden(const Pigeonhole<kHiddenStamp>& outbox, int step, float hidden) {
    const unsigned word = pack_halves(hidden, __shfl_down_sync(kWholeWarp, hidden, 1));
    // A NaN spoils every sum from either half of the word, so it moves out of the stamp's way.
    if (threadIdx.x % 2 == 0) outbox.send(step, (word & kHiddenStamp) != 0 ? 0x7FFF0000 : word);
}

// Each warp multiplies the hidden values of two blocks into all the gates, and the warps' sums meet in shared memory.
template <class Formulas>
__global__ void __launch_bounds__(kThreads, 1) advance_on_chip(const ForwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    __shared__ float4 parts[kWarps][kTeamUtterances][kWarp + 1];
    const Member me(s, mail);
    const WeightShare<kGates> share(s, me.direction);
    const HalfScale scale = share.scale();
    const ResidentMatrix<2 * kGates, 2> weights([&](int tile, int half, int column) {
        return scale.up *
               share(2 * kWarp * me.warp + column, tile % kGates, tile / kGates * 16 + half * 8 + me.lane / 4);
    });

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
    const Pigeonhole<kHiddenStamp> outbox(mail, blockIdx.x * kHiddenWords + threadIdx.x / 2);
    const Pigeonhole<kHiddenStamp> inbox(mail, 2 * me.warp * kHiddenWords + 4 * me.lane);
    send_hidden(outbox, 0, hidden);

    const int frames = static_cast<int>(s.frames);
    ForwardTracks<Formulas, float> tracks(s, me, 0);
    for (int step = 0; step < frames; ++step, tracks.advance()) {
        const bool is_real = me.has_frame(step);
        const bool looks_ahead = me.has_frame(step + kLookAhead);
        float kept[kKeptValues] = {};
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            if (is_real) kept[g] = tracks.kept(s, g);
            if (looks_ahead) prefetch(&tracks.kept(s, g, kLookAhead));
        }

        uint4 runs[2];
        inbox.receive(runs, step, kHiddenWords, me.members - 2 * me.warp);
        float sums[2 * kGates][4] = {};
        weights.multiply(sums, runs);
#pragma unroll
        for (int k = 0; k < 8; ++k) {
            const auto sum = [&](int g) { return g < kGates ? sums[k / 4 * kGates + g % kGates][k % 4] : 0; };
            parts[me.warp][me.lane % 4 * 2 + k % 2][k / 2 * 8 + me.lane / 4] = {sum(0), sum(1), sum(2), sum(3)};
        }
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
            recurrent[g] = recurrent[g] * scale.down + recurrent_bias[g];
        }
        if (is_real) hidden = Formulas::forward(kept, recurrent, memory);
        send_hidden(outbox, step + 1, hidden);
        if (me.exists) tracks.store(s, is_real, step + 1 == frames, kept, hidden);
        __syncthreads();
    }
    if (!me.exists) return;
    s.hidden.row<float>(me.utterance)[me.col(s)] = hidden;
    s.memory.row<float>(me.utterance)[me.col(s)] = memory;
}

// Backward, a box holds floats by reader, writer and utterance, and then units u, u + 8, u + 16 and u + 24 side by
// side. The stamp is the last bit.
constexpr int kErrorWords = kMostMembers * kThreads;

// Each quarter of a warp sums every fourth writer's, and the quarters then trade.
__device__ __forceinline__ float receive_error(const Pigeonhole<1>& inbox, int step, const Member& me) {
    uint4 parts[kMostMembers / 4];
    inbox.receive(parts, step, 4 * kThreads, (me.members - me.lane / 8 + 3) / 4);
    const auto sum = [&](unsigned uint4::* word) {
        return (__uint_as_float(parts[0].*word) + __uint_as_float(parts[1].*word)) +
               (__uint_as_float(parts[2].*word) + __uint_as_float(parts[3].*word));
    };
    const auto trade = [&](float low, float high, int apart) {
        const bool is_high = (me.lane & apart) != 0;
        return (is_high ? high : low) + __shfl_xor_sync(kWholeWarp, is_high ? low : high, apart);
    };
    return trade(trade(sum(&uint4::x), sum(&uint4::y), 8), trade(sum(&uint4::z), sum(&uint4::w), 8), 16);
}

// The block's errors are scaled into Half utterance by utterance. Each warp multiplies them all, for two blocks' units.
template <class Formulas>
__global__ void __launch_bounds__(kThreads, 1) retreat_on_chip(const BackwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    // Two of each, so that one barrier a step is enough. The padding spreads a wide load over all the banks.
    __shared__ __align__(16) uint2 gate_errors[2][kTeamUtterances][kWarp + 8];
    __shared__ float error_scales[2][kTeamUtterances];
    const Member me(s, mail);
    const WeightShare<kGates> share(s, me.direction);
    const HalfScale scale = share.scale();
    const ResidentMatrix<4, 4> weights([&](int tile, int half, int column) {
        const int from = (2 * me.warp + tile / 2) * kWarp + tile % 2 * 16 + half * 8 + me.lane / 4;
        return scale.up * share(from, column % 4, column / 4);
    });

    const Pigeonhole<1> inbox(mail,
                              blockIdx.x * kErrorWords + me.lane / 8 * kThreads + me.warp * kWarp + me.lane % 8 * 4);
    const Pigeonhole<1> outbox(
        mail, 2 * me.warp * kErrorWords + blockIdx.x * kThreads + me.lane % 4 * 2 * kWarp + me.lane / 4 * 4);

    float carry = 0;
    const int frames = static_cast<int>(s.frames);
    BackwardTracks<Formulas, float> tracks(s, me, frames - 1);
    for (int turn = 0; turn < frames; ++turn, tracks.retreat()) {
        const int step = frames - 1 - turn;
        const bool is_real = me.has_frame(step);
        float kept[kKeptValues] = {};
        float error = 0;
        if (is_real) {
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) kept[k] = tracks.kept(s, k);
            error = *tracks.output_error.get();
        }
        if (me.has_frame(step - kLookAhead)) {
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) prefetch(&tracks.kept(s, k, -kLookAhead));
            prefetch(tracks.output_error.get(-kLookAhead));
        }

        if (turn > 0) error += receive_error(inbox, turn - 1, me);
        float errors[4] = {};
        const float last = is_real ? Formulas::backward(errors, kept, error, carry) : 0;
        const float third = kGates == 3 ? last : errors[2];
        const HalfScale own(largest_in_warp(max(max(magnitude_of(errors[0]), magnitude_of(errors[1])),
                                                max(magnitude_of(third), magnitude_of(errors[3])))));
        gate_errors[turn & 1][me.warp][me.lane] = {pack_halves(own.up * errors[0], own.up * errors[1]),
                                                   pack_halves(own.up * third, own.up * errors[3])};
        if (me.lane == 0) error_scales[turn & 1][me.warp] = own.down * scale.down;
        __syncthreads();

        uint4 runs[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            runs[k] = reinterpret_cast<const uint4*>(gate_errors[turn & 1][me.lane / 4])[4 * k + me.lane % 4];
        }
        const float downs[2] = {error_scales[turn & 1][me.lane % 4 * 2], error_scales[turn & 1][me.lane % 4 * 2 + 1]};
        float sums[4][4] = {};
        weights.multiply(sums, runs);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const auto word = [&](int j) {
                return __float_as_uint(downs[k % 2] * sums[k / 2 * 2 + j / 2][j % 2 * 2 + k % 2]);
            };
            if (2 * me.warp + k / 2 >= me.members) break;
            outbox.send(turn, k / 2 * kErrorWords + k % 2 * kWarp, {word(0), word(1), word(2), word(3)});
        }
        if (me.exists) tracks.store(s, errors, last);
    }
}

template <class Arguments>
bool run(void (*kernel)(Arguments, Mail), const Arguments& s, Index words_a_member) {
    const Index members = ceil_div(s.units, kWarp);
    const bool may_round = s.gates.type == Type::Float && s.precision != Precision::fp32;
    if (!may_round || members > kMostMembers || std::max(s.frames, s.batch) > 1 << 30) return false;
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel));
    const Index teams = s.directions * ceil_div(s.batch, kTeamUtterances);
    return attributes.ptxVersion >= 80 && start_teams(kernel, teams, members, members * words_a_member, s);
}

}  // namespace

bool sweep_on_chip(const ForwardSweep& s) {
    return run(s.cell == kernels::Cell::lstm ? advance_on_chip<Lstm> : advance_on_chip<Gru>, s, kHiddenWords);
}

bool sweep_on_chip(const BackwardSweep& s) {
    return run(s.cell == kernels::Cell::lstm ? retreat_on_chip<Lstm> : retreat_on_chip<Gru>, s, kErrorWords);
}

}  // namespace nerv::cuda
