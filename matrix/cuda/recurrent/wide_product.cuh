// A block's product at each step of a wide layer, and the order in which it wants its weights.
#pragma once

#include <utility>

#include "cuda/recurrent/wide_formats.cuh"

namespace nerv::cuda::wide {

/// Fills `Job::weights`. A thread makes one load of it.
template <class Format>
__global__ void arrange(uint4* out, const kernels::Sweep s, const Layout layout, bool backward) {
    auto rest = static_cast<unsigned>(thread_number());
    const auto next = [&](int extent) { return static_cast<int>(std::exchange(rest, rest / extent) % extent); };
    const int lane = next(kWarp);
    const int fragment = next(2);
    const int run = next(kGroupWarps * layout.runs);
    const int tile = next(layout.tiles);
    const int round = next(layout.rounds);
    const int member = next(layout.members);
    const float* weights = s.weights.row<float>(0) + rest * s.width();

    const auto element = [&](int row, int k) {
        int from = k;
        int gate = row / kQuad;
        int to = (member * layout.tiles + tile) * kQuad + row % kQuad;
        if (backward) {
            from = to + (row / kQuad - member % kPeers) * layout.tiles * kQuad;
            gate = k / kQuad % 4;
            to = (member % kPeers * layout.quads_a_quarter() + k / (4 * kQuad)) * kQuad + k % kQuad;
        }
        const bool exists = k < layout.depth * Format::kValues && gate < kernels::gate_count(s.cell);
        return exists && from < s.units && to < s.units ? weights[from * s.weights.stride + gate * s.units + to] : 0;
    };
    const auto word = [&](int k) {
        const int place = (round * kGroupWarps * layout.runs + run) * kRunWords + lane % 4 * 4 + 2 * fragment + k / 2;
        float values[Format::kValues];
#pragma unroll
        for (int j = 0; j < Format::kValues; ++j) {
            values[j] = element(lane / 4 * 2 + k % 2, place * Format::kValues + j);
        }
        return Format::weight_word(values);
    };
    out[thread_number()] = {word(0), word(1), word(2), word(3)};
}

/// Sends a thread's quads as neighbouring words of a vector.
template <class Format, int kQuads>
__device__ __forceinline__ void send_quads(const Pigeonhole<Format::kStamp>& outbox, int step, const Quad* quads) {
    constexpr int kWords = kQuads * kQuad / Format::kValues;
    const auto word = [&](int k) {
        return Format::vector_word(quads[k * Format::kValues / kQuad].at + k * Format::kValues % kQuad);
    };
    if constexpr (kWords == 2) {
        outbox.send(step, uint2{word(0), word(1)});
    } else {
#pragma unroll
        for (int k = 0; k < kWords; k += 4) outbox.send(step, k, {word(k), word(k + 1), word(k + 2), word(k + 3)});
    }
}

/// Each warp of a warpgroup takes a quarter of the depth, and loads its vectors from the mail straight into registers.
template <class Format>
class Product {
    using Cores = Format::Cores;

public:
    /// The whole block must call this, and then wait at a barrier. The vectors will lie at `place` in the boxes.
    template <class Sweep>
    __device__ __forceinline__ Product(const Job<Sweep>& job, const Member& me, const Mail& mail, int place)
        : layout_(job.layout),
          share_(job.weights + Index{me.direction * layout_.members + me.block} * layout_.share_size()),
          own_runs_(me.warp * layout_.runs * kRunLoads),
          runs_left_((layout_.depth - Cores::word_of(me.lane) + kRunWords - 1) / kRunWords - me.warp * layout_.runs),
          slots_((Cores::slot_of(me.lane) < me.slots ? 0x5555 : 0) |
                 (Cores::slot_of(me.lane) + 8 < me.slots ? 0xAAAA : 0)),
          inbox_(mail, place + Layout::vector_place(Cores::slot_of(me.lane),
                                                    me.warp * layout_.runs * kRunWords + Cores::word_of(me.lane))),
          turns_(layout_, me) {
        pin(own_runs_, runs_left_, slots_);
#pragma unroll 8
        for (int k = static_cast<int>(threadIdx.x); k < layout_.resident * layout_.panel_size(); k += kThreads) {
            resident()[k] = share_[k];
        }
    }

    /// The whole warpgroup must call this, and wait at a barrier before the next call. A thread that has a quad gets
    /// its tile's rows for its utterance.
    __device__ __forceinline__ void multiply(Quad (&rows)[4], int step, const Member& me) const {
        TileSums* sums = reinterpret_cast<TileSums*>(room()) + me.group * kGroupWarps * layout_.tiles;
        const int round_runs = kGroupWarps * layout_.runs;
        for (int round = 0, panel = 0; round < layout_.rounds; ++round) {
            const int own = min(max(runs_left_ - round * round_runs, 0), layout_.runs);
            Vectors vectors;
            inbox_.collect(vectors, step, round * round_runs * kRunWords * kUtterances, 8 * kRunWords,
                           slots_ & ((1 << 2 * own) - 1));
            turns_.await();
            Cores::with_runs(layout_.runs, [&](auto runs) {
                TileSums* out = sums + me.warp * layout_.tiles;
                const auto multiply_from = [&](const uint4* weights, int stop) {
                    weights += own_runs_ + panel * layout_.panel_size();
#pragma unroll 1
                    for (; panel < stop; ++panel, ++out, weights += kGroupWarps * runs * kRunLoads) {
                        Cores::multiply(*out, round > 0, vectors, weights, runs, me.lane);
                    }
                };
                const int stop = panel + layout_.tiles;
                multiply_from(resident(), min(stop, layout_.resident));
                if constexpr (Cores::kStreams) multiply_from(share_, stop);
            });
            turns_.pass();
        }
        me.wait_for_group();
        if (!me.has_quad()) return;
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            float4 parts[kGroupWarps];
#pragma unroll
            for (int warp = 0; warp < kGroupWarps; ++warp) {
                parts[warp] = sums[warp * layout_.tiles + me.tile].at[k][me.slot];
            }
            rows[k] = sum_of(parts);
        }
    }

    __device__ void finish(const Member& me) const { turns_.finish(me); }

private:
    static __device__ uint4* room() {
        extern __shared__ uint4 sums_and_panels[];
        return sums_and_panels;
    }

    __device__ uint4* resident() const { return room() + sums_size(layout_.tiles); }

    Layout layout_;
    const uint4* share_;
    int own_runs_;
    int runs_left_;   ///< from this lane's first to the end of the vectors
    unsigned slots_;  ///< a bit for each of `Vectors` whose utterance is in the batch
    Pigeonhole<Format::kStamp> inbox_;
    Turns turns_;
};

}  // namespace nerv::cuda::wide
