// A block's products at "fp32", on the ordinary cores.
//
// A team of up to eight gives each warp the weights from one block, and they fit its registers. A larger team gives
// each warp two blocks, and the second's weights lie in shared memory.
#pragma once

#include "cuda/recurrent/team.cuh"

namespace nerv::cuda::team {

/// For each of a warp's blocks, 32 x 4 weights in every thread.
class ExactWeights {
public:
    static Index shared_bytes(Index members) { return members > kWarps ? kWarp * kThreads * Index{sizeof(float4)} : 0; }

    /// `element(block, k, column)` gives a weight.
    template <class Element>
    __device__ __forceinline__ ExactWeights(const Member& me, const Element& element)
        : first(me.members > kWarps ? 2 * me.warp : me.warp),
          count(min(me.members - first, me.members > kWarps ? 2 : 1)) {
        const auto row = [&](int block, int k) {
            return float4{element(block, k, 0), element(block, k, 1), element(block, k, 2), element(block, k, 3)};
        };
#pragma unroll 4
        for (int k = 0; k < (count > 1 ? kWarp : 0); ++k) spilled()[k * kThreads] = row(first + 1, k);
#pragma unroll
        for (int k = 0; k < kWarp; ++k) held_[k] = row(first, k);
    }

    /// Adds the product of each utterance's 32 values with the weights of the warp's first block or its second. The
    /// values are `input[utterance * kPitch + j * kStep]` for j up to 8.
    template <int kBlock, int kPitch, int kStep>
    __device__ __forceinline__ void multiply(float4 (&sums)[kUtterances], const float4* input) const {
        // Registers can only be indexed by constants.
        constexpr int kUnrolled = kBlock == 0 ? 8 : 1;
#pragma unroll kUnrolled
        for (int j = 0; j < 8; ++j) {
            float4 rows[4];
#pragma unroll
            for (int k = 0; k < 4; ++k) rows[k] = kBlock == 0 ? held_[4 * j + k] : spilled()[(4 * j + k) * kThreads];
#pragma unroll
            for (int b = 0; b < kUtterances; ++b) {
                const float4 x = input[b * kPitch + j * kStep];
                accumulate(sums[b], x.x, rows[0]);
                accumulate(sums[b], x.y, rows[1]);
                accumulate(sums[b], x.z, rows[2]);
                accumulate(sums[b], x.w, rows[3]);
            }
        }
    }

    int first;  ///< of this warp's blocks
    int count;  ///< below 1 if it has none

private:
    static __device__ float4* spilled() {
        extern __shared__ float4 second_blocks[];
        return second_blocks + threadIdx.x;
    }

    static __device__ void accumulate(float4& sum, float x, const float4& row) {
        sum = {fmaf(x, row.x, sum.x), fmaf(x, row.y, sum.y), fmaf(x, row.z, sum.z), fmaf(x, row.w, sum.w)};
    }

    float4 held_[kWarp];
};

/// A box holds hidden values by block, utterance and unit. They lie within [-1, 1], which leaves the top bit of the
/// exponent free for the stamp. A lane sums the four gates of one unit.
template <int kGates>
class ExactForward {
public:
    static constexpr int kWords = kThreads;
    static Index shared_bytes(Index members) { return ExactWeights::shared_bytes(members); }

    __device__ __forceinline__ ExactForward(const WeightShare<kGates>& share, const Member& me, const Mail& mail)
        : weights_(me, [&](int block, int k, int gate) { return share(block * kWarp + k, gate, me.lane); }),
          outbox_(mail, blockIdx.x * kWords + threadIdx.x),
          inbox_(mail, weights_.first * kWords + 4 * me.lane) {}

    __device__ float scale() const { return 1; }
    __device__ void send(int step, float hidden) const {
        outbox_.send(step, min(__float_as_uint(hidden) & ~kSign, kNan) | (__float_as_uint(hidden) & kSign));
    }

    __device__ __forceinline__ void multiply(GateSums& out, int step, const Member& me) const {
        uint4 parts[4];
        inbox_.receive(parts, step, 4 * kWarp, 2 * weights_.count);
        // Until its sums are ready, the warp's room for them holds its input.
        auto* input = reinterpret_cast<float4*>(&out);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            input[k * kWarp + me.lane] = {read(parts[k].x), read(parts[k].y), read(parts[k].z), read(parts[k].w)};
        }
        __syncwarp();
        float4 sums[kUtterances] = {};
        if (weights_.count > 0) weights_.template multiply<0, 8, 1>(sums, input);
        if (weights_.count > 1) weights_.template multiply<1, 8, 1>(sums, input + kWords / 4);
        __syncwarp();
#pragma unroll
        for (int b = 0; b < kUtterances; ++b) out[b][me.lane] = sums[b];
    }

private:
    static constexpr unsigned kSign = 1U << 31;
    static constexpr unsigned kStamp = 1U << 30;
    /// NaN travels as the largest number below 2.
    static constexpr unsigned kNan = kStamp - 1;

    static __device__ float read(unsigned word) { return __uint_as_float((word & ~kSign) == kNan ? ~kSign : word); }

    ExactWeights weights_;
    Pigeonhole<kStamp> outbox_, inbox_;
};

/// Each quarter of a warp takes every fourth of the block's units, and a lane sums their errors for four of a reader's.
template <int kGates>
class ExactBackward {
public:
    static Index shared_bytes(Index members) { return ExactWeights::shared_bytes(members); }

    __device__ __forceinline__ ExactBackward(const WeightShare<kGates>& share, const Member& me, const Mail& mail)
        : weights_(me,
                   [&](int reader, int k, int column) {
                       return share(reader * kWarp + column * 8 + me.lane % 8, k % 4, k / 4 * 4 + me.lane / 8);
                   }),
          outbox_(mail, error_place(weights_.first, me.lane / 8 * 2, me.lane % 8)) {}

    /// The whole block must call this.
    __device__ __forceinline__ void send(int turn, const float4& errors, const Member& me) const {
        // Two, so that one barrier a step is enough.
        __shared__ float4 gate_errors[2][kUtterances][kWarp];
        gate_errors[turn & 1][me.warp][me.lane] = errors;
        __syncthreads();
        const float4* input = &gate_errors[turn & 1][0][me.lane / 8];
        if (weights_.count > 0) send_to<0>(turn, input, me);
        if (weights_.count > 1) send_to<1>(turn, input, me);
    }

private:
    template <int kBlock>
    __device__ __forceinline__ void send_to(int turn, const float4* input, const Member& me) const {
        float4 sums[kUtterances] = {};
        weights_.template multiply<kBlock, kWarp, 4>(sums, input);
#pragma unroll
        for (int k = 0; k < 2; ++k) {
            const auto word = [&](float float4::* of) {
                return __float_as_uint(me.trade(me.trade(sums[k].*of, sums[k + 4].*of, 16),
                                                me.trade(sums[k + 2].*of, sums[k + 6].*of, 16), 8));
            };
            outbox_.send(turn, kBlock * kErrorWords + k * kWarp,
                         {word(&float4::x), word(&float4::y), word(&float4::z), word(&float4::w)});
        }
    }

    ExactWeights weights_;
    ErrorBox outbox_;
};

}  // namespace nerv::cuda::team
