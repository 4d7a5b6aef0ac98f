// How blocks share a recurrent layer whose weights stay on chip.
//
// A team of blocks takes eight utterances in one direction. Each block has 32 units and all the weights into their
// gates. A thread has one unit of one utterance. At every step the blocks of a team send each other mail: forward their
// hidden values, and backward their parts of the sums that give each unit's error.
#pragma once

#include "cuda/recurrent/mail.cuh"
#include "cuda/recurrent/unit.cuh"

namespace nerv::cuda::team {

inline constexpr int kWarps = kThreads / kWarp;
inline constexpr int kUtterances = kWarps;
/// Each warp multiplies by the weights that come from the units of up to two blocks.
inline constexpr int kMostMembers = 2 * kWarps;

struct Member : Unit {
    int warp = static_cast<int>(threadIdx.x / kWarp);
    int lane = static_cast<int>(threadIdx.x % kWarp);
    int members = static_cast<int>(gridDim.x);
    bool exists;
    Steps steps;

    __device__ Member(const kernels::Sweep& s, const Mail& mail) {
        const int team = mail.first_team + static_cast<int>(blockIdx.y);
        direction = team % s.directions;
        utterance = team / s.directions * kUtterances + warp;
        number = blockIdx.x * kWarp + lane;
        exists = utterance < s.batch && number < s.units;
        if (exists) steps = Steps(s, *this);
    }

    __device__ float trade(float low, float high, int apart) const { return cuda::trade(low, high, lane, apart); }
};

/// The block's weights in global memory, with zeros beyond the layer's own.
template <int kGates>
class WeightShare {
public:
    __device__ WeightShare(const kernels::Sweep& s, int direction)
        : first_(s.weights.row<float>(0) + direction * s.width() + blockIdx.x * kWarp),
          stride_(s.weights.stride),
          units_(static_cast<int>(s.units)),
          own_(units_ - static_cast<int>(blockIdx.x) * kWarp) {}

    __device__ float operator()(int from, int gate, int to) const {
        return from < units_ && gate < kGates && to < own_ ? __ldg(first_ + from * stride_ + gate * units_ + to) : 0;
    }

private:
    const float* first_;
    Index stride_;
    int units_, own_;
};

/// One warp's part of the four gates' sums, by utterance and unit. The padding spreads its stores over all the banks.
using GateSums = float4[kUtterances][kWarp + 1];

/// Backward, a box holds floats by reader, writer and utterance, and then units u, u + 8, u + 16 and u + 24 side by
/// side. The stamp takes the last bit, as one more rounding of the sum would.
using ErrorBox = Pigeonhole<1>;
inline constexpr int kErrorWords = kMostMembers * kThreads;

/// Where this block writes to `reader`.
__device__ inline unsigned error_place(int reader, int utterance, int u) {
    return reader * kErrorWords + blockIdx.x * kThreads + utterance * kWarp + 4 * u;
}

}  // namespace nerv::cuda::team
