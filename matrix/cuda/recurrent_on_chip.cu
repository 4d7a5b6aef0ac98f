// A recurrent layer's whole time loop as one kernel, with the recurrent weights in registers.
//
// A team of blocks takes eight utterances in one direction. Each block has 32 units, and a thread one unit of one
// utterance, whose state stays in its registers. At every step the blocks of a team send each other mail through global
// memory: forward their hidden values, and backward their parts of the sums that give each unit's error.
//
// A barrier would cost a fence and two more trips to memory. Instead every word of mail carries a stamp, and a reader
// loads it until the stamp is that of its step. Two boxes take turns, and the stamp flips each time a box is reused. No
// block can be two steps ahead of another, since it needs that one's mail. The launch is cooperative, so that all the
// blocks run at once.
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

struct Mail {
    unsigned* words;  ///< zeros at the start
    int box_words;
    int first_team;

    __device__ unsigned* box(int step) const { return words + (2 * blockIdx.y + step % 2) * box_words; }
    static __device__ unsigned stamp(int step) { return (step / 2 + 1) % 2; }

    static __device__ unsigned read(const unsigned* from) {
        unsigned word;
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
        return word;
    }

    static __device__ uint4 read_four(const unsigned* from) {
        uint4 four;
        asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                     : "l"(from)
                     : "memory");
        return four;
    }

    static __device__ void write(unsigned* to, unsigned word) {
        asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" : : "l"(to), "r"(word) : "memory");
    }

    static __device__ void write_four(unsigned* to, const unsigned* four) {
        asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1,%2,%3,%4};"
                     :
                     : "l"(to), "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3])
                     : "memory");
    }

    /// Calls `has_arrived` until it is true. Should mail never come, the kernel fails after some seconds.
    template <class Test>
    static __device__ __forceinline__ void await(const Test& has_arrived) {
        for (int tries = 0; !has_arrived(); ++tries) {
            if (tries == 1 << 24) __trap();
        }
        __syncwarp();
    }
};

__device__ void prefetch(const float* address) { asm volatile("prefetch.global.L2 [%0];" : : "l"(address)); }

template <class Formulas>
struct Member : Unit<Formulas, float> {
    int warp = static_cast<int>(threadIdx.x / kWarp);
    int lane = static_cast<int>(threadIdx.x % kWarp);
    int members = static_cast<int>(gridDim.x);
    bool exists;
    Index length;

    __device__ Member(const Sweep& s, const Mail& mail) {
        const int team = mail.first_team + static_cast<int>(blockIdx.y);
        this->direction = team % s.directions;
        this->utterance = team / s.directions * kTeamUtterances + warp;
        this->number = blockIdx.x * kWarp + lane;
        exists = this->utterance < s.batch && this->number < s.units;
        length = exists ? s.lengths[this->utterance] : 0;
    }

    __device__ bool has_frame(const Sweep& s, int step) const {
        return step >= 0 && step < s.frames && s.frame(this->direction, step) < length;
    }
};

// Forward, a box holds Half values by block, utterance and unit. They lie within [-1, 1], which leaves the top bit of
// the exponent free for the stamp.
constexpr int kHiddenWords = kThreads / 2;
constexpr unsigned kHiddenStamp = 1U << 14;

__device__ void send_hidden(const Mail& mail, int step, float hidden) {
    unsigned word = pack_halves(hidden, __shfl_down_sync(kWholeWarp, hidden, 1));
    // A NaN spoils every sum from either half of the word, so it moves out of the stamp's way.
    if ((word & kHiddenStamp) != 0) word = 0x7FFF0000;
    if (threadIdx.x % 2 != 0) return;
    Mail::write(mail.box(step) + blockIdx.x * kHiddenWords + threadIdx.x / 2, word | Mail::stamp(step) * kHiddenStamp);
}

template <class Formulas>
__device__ __forceinline__ void receive_hidden(uint4 (&runs)[2], const Mail& mail, int step,
                                               const Member<Formulas>& me) {
    const unsigned* from = mail.box(step) + 2 * me.warp * kHiddenWords + 4 * me.lane;
    const unsigned stamp = Mail::stamp(step) * kHiddenStamp;
    Mail::await([&] {
        unsigned stale = 0;
#pragma unroll
        for (int k = 0; k < 2; ++k) {
            runs[k] = 2 * me.warp + k < me.members ? Mail::read_four(from + k * kHiddenWords)
                                                   : uint4{stamp, stamp, stamp, stamp};
        }
#pragma unroll
        for (uint4& run : runs) {
            run = {run.x ^ stamp, run.y ^ stamp, run.z ^ stamp, run.w ^ stamp};
            stale |= run.x | run.y | run.z | run.w;
        }
        return (stale & kHiddenStamp) == 0;
    });
}

// Each warp multiplies the hidden values of two blocks into all the gates, and the warps' sums meet in shared memory.
template <class Formulas>
__global__ void __launch_bounds__(kThreads, 1) advance_on_chip(const ForwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    __shared__ float4 parts[kWarps][kTeamUtterances][kWarp + 1];
    const Member<Formulas> me(s, mail);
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
            input_bias[g] = s.input_bias.row<float>(0)[me.col(s, g)];
            recurrent_bias[g] = s.recurrent_bias.row<float>(0)[me.col(s, g)];
        }
        hidden = s.hidden.row<float>(me.utterance)[me.col(s)];
        memory = s.memory.row<float>(me.utterance)[me.col(s)];
    }
    send_hidden(mail, 0, hidden);

    for (int step = 0; step < s.frames; ++step) {
        const bool is_real = me.has_frame(s, step);
        const bool looks_ahead = me.has_frame(s, step + kLookAhead);
        float kept[kKeptValues] = {};
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            if (is_real) kept[g] = me.kept(s, me.row(s, step), g);
            if (looks_ahead) prefetch(&me.kept(s, me.row(s, step + kLookAhead), g));
        }

        uint4 runs[2];
        receive_hidden(runs, mail, step, me);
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
        send_hidden(mail, step + 1, hidden);
        if (me.exists) me.store_step(s, step, is_real, kept, hidden);
        __syncthreads();
    }
    if (!me.exists) return;
    s.hidden.row<float>(me.utterance)[me.col(s)] = hidden;
    s.memory.row<float>(me.utterance)[me.col(s)] = memory;
}

// Backward, a box holds floats by reader, writer, utterance and unit. The stamp is the last bit.
template <class Formulas>
__device__ __forceinline__ float receive_error(const Mail& mail, int step, const Member<Formulas>& me) {
    const unsigned* from = mail.box(step) + blockIdx.x * me.members * kThreads + threadIdx.x;
    const unsigned stamp = Mail::stamp(step);
    unsigned words[kMostMembers];
#pragma unroll
    for (int k = 0; k < kMostMembers; ++k) words[k] = k < me.members ? stamp ^ 1 : stamp;
    Mail::await([&] {
        unsigned stale = 0;
#pragma unroll
        for (int k = 0; k < kMostMembers; ++k) {
            if ((words[k] & 1) != stamp) words[k] = Mail::read(from + k * kThreads);
        }
#pragma unroll
        for (const unsigned word : words) stale |= word ^ stamp;
        return (stale & 1) == 0;
    });
    float sums[4] = {};
#pragma unroll
    for (int k = 0; k < kMostMembers; ++k) sums[k % 4] += __uint_as_float(words[k] ^ stamp);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// The block's errors are scaled into Half utterance by utterance. Each warp multiplies them all, for two blocks' units.
template <class Formulas>
__global__ void __launch_bounds__(kThreads, 1) retreat_on_chip(const BackwardSweep s, const Mail mail) {
    constexpr int kGates = Formulas::kGates;
    // Two of each, so that one barrier a step is enough. The padding spreads a wide load over all the banks.
    __shared__ __align__(16) uint2 gate_errors[2][kTeamUtterances][kWarp + 8];
    __shared__ float error_scales[2][kTeamUtterances];
    const Member<Formulas> me(s, mail);
    const WeightShare<kGates> share(s, me.direction);
    const HalfScale scale = share.scale();
    const ResidentMatrix<4, 4> weights([&](int tile, int half, int column) {
        const int from = (2 * me.warp + tile / 2) * kWarp + me.lane / 4 * 4 + tile % 2 * 2 + half;
        return scale.up * share(from, column % 4, column / 4);
    });

    float carry = 0;
    for (int turn = 0; turn < s.frames; ++turn) {
        const int step = static_cast<int>(s.frames) - 1 - turn;
        const bool is_real = me.has_frame(s, step);
        const Index row = me.row(s, step);
        float kept[kKeptValues] = {};
        float error = 0;
        if (is_real) {
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) kept[k] = me.kept(s, row, k);
            error = s.output_error.row<float>(row)[me.col(s)];
        }
        if (me.has_frame(s, step - kLookAhead)) {
            const Index ahead = me.row(s, step - kLookAhead);
#pragma unroll
            for (int k = 0; k < kKeptValues; ++k) prefetch(&me.kept(s, ahead, k));
            prefetch(s.output_error.row<float>(ahead) + me.col(s));
        }

        if (turn > 0) error += receive_error(mail, turn - 1, me);
        float errors[4] = {};
        const float last = is_real ? Formulas::backward(errors, kept, error, carry) : 0;
        const float third = kGates == 3 ? last : errors[2];
        const HalfScale own(largest_in_warp(max(max(magnitude_of(errors[0]), magnitude_of(errors[1])),
                                                max(magnitude_of(third), magnitude_of(errors[3])))));
        gate_errors[turn % 2][me.warp][me.lane] = {pack_halves(own.up * errors[0], own.up * errors[1]),
                                                   pack_halves(own.up * third, own.up * errors[3])};
        if (me.lane == 0) error_scales[turn % 2][me.warp] = own.down * scale.down;
        __syncthreads();

        uint4 runs[4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            runs[k] = reinterpret_cast<const uint4*>(gate_errors[turn % 2][me.lane / 4])[4 * k + me.lane % 4];
        }
        float sums[4][4] = {};
        weights.multiply(sums, runs);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const int reader = 2 * me.warp + k / 2;
            const int utterance = me.lane % 4 * 2 + k % 2;
            const float down = error_scales[turn % 2][utterance];
            unsigned words[4];
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                words[j] =
                    (__float_as_uint(down * sums[k / 2 * 2 + j / 2][j % 2 * 2 + k % 2]) & ~1U) | Mail::stamp(turn);
            }
            const unsigned place = (reader * me.members + blockIdx.x) * kThreads + utterance * kWarp + me.lane / 4 * 4;
            if (reader < me.members) Mail::write_four(mail.box(turn) + place, words);
        }
        if (me.exists) me.store_errors(s, row, errors, last);
    }
}

/// How many blocks of a kernel can run at once, or 0 if it was not compiled for tensor cores of this kind.
template <class Kernel>
Index resident_blocks(Kernel kernel) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel));
    int cooperates = 0;
    check(cudaDeviceGetAttribute(&cooperates, cudaDevAttrCooperativeLaunch, active_device().gpu));
    return attributes.ptxVersion >= 80 && cooperates != 0 ? multiprocessor_count() : 0;
}

/// Runs as many teams at a time as the GPU holds.
template <class Arguments>
bool run_teams(void (*kernel)(Arguments, Mail), const Arguments& s, Index words_a_member) {
    const Index members = ceil_div(s.units, kWarp);
    const bool may_round = s.gates.type == Type::Float && s.precision != Precision::fp32;
    if (!may_round || members > kMostMembers || s.frames > 1 << 30 || s.batch > 1 << 30) return false;
    const Index teams = s.directions * ceil_div(s.batch, kTeamUtterances);
    const Index at_once = std::min(teams, resident_blocks(kernel) / members);
    if (at_once == 0) return false;

    const Index box_words = members * words_a_member;
    const Scratch<unsigned> boxes(2 * at_once * box_words);
    cudaLaunchAttribute together{.id = cudaLaunchAttributeCooperative};
    together.val.cooperative = 1;
    for (Index first = 0; first < teams; first += at_once) {
        check(cudaMemsetAsync(boxes.get(), 0, 2 * at_once * box_words * sizeof(unsigned), active_stream()));
        const cudaLaunchConfig_t config{
            .gridDim = dim3(static_cast<unsigned>(members), static_cast<unsigned>(std::min(at_once, teams - first))),
            .blockDim = kThreads,
            .stream = active_stream(),
            .attrs = &together,
            .numAttrs = 1};
        check(cudaLaunchKernelEx(&config, kernel, s,
                                 Mail{boxes.get(), static_cast<int>(box_words), static_cast<int>(first)}));
    }
    return true;
}

}  // namespace

bool sweep_on_chip(const ForwardSweep& s) {
    return run_teams(s.cell == kernels::Cell::lstm ? advance_on_chip<Lstm> : advance_on_chip<Gru>, s, kHiddenWords);
}

bool sweep_on_chip(const BackwardSweep& s) {
    return run_teams(s.cell == kernels::Cell::lstm ? retreat_on_chip<Lstm> : retreat_on_chip<Gru>, s,
                     ceil_div(s.units, kWarp) * kThreads);
}

}  // namespace nerv::cuda
