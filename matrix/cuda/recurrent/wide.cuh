// How blocks share a recurrent layer that is too wide for the teams of team.cuh.
//
// A team of blocks, which may fill the GPU, takes 32 utterances in one direction. Each half of a block, a warpgroup,
// takes 16 of them at its own pace, so that one computes while the other waits for mail. A thread has a quad of one
// utterance: four units that lie side by side. For each of its quads a block holds a tile, which is 16 rows of weights.
//
// Forward, a tile gives the four gates of its quad from all the hidden values. Backward, the gates' errors are four
// times as many, so four peers each read a quarter of them. A tile then gives a part of the error of one quad of each
// peer, and they mail each other those parts. Both passes thus multiply matrices of one shape.
#pragma once

#include "cuda/recurrent/mail.cuh"
#include "cuda/recurrent/unit.cuh"

namespace nerv::cuda::wide {

inline constexpr int kQuad = 4;
inline constexpr int kPeers = 4;
inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupThreads = kGroupWarps * kWarp;
inline constexpr int kGroups = kThreads / kGroupThreads;
inline constexpr int kUtterances = 16;  ///< of a warpgroup
inline constexpr int kMostTiles = kGroupThreads / kUtterances;

/// The depth of a product is dealt out to the warps in runs of this many words.
inline constexpr int kRunWords = 16;
/// How many runs of all its utterances a warp has registers for. A deeper product takes several rounds.
inline constexpr int kMostRuns = 8;
inline constexpr int kFewestRuns = 5;
/// A tile's weights for one run are two fragments, each with four words for every lane.
inline constexpr int kRunLoads = 2 * kWarp;

using Quad = Pack<float, kQuad>;

__device__ inline void add(Quad& sum, const Quad more) {
#pragma unroll
    for (int k = 0; k < kQuad; ++k) sum.at[k] += more.at[k];
}

__device__ inline Quad sum_of(const float4 (&parts)[4]) {
    const auto sum = [&](float float4::* of) { return (parts[0].*of + parts[1].*of) + (parts[2].*of + parts[3].*of); };
    return {{sum(&float4::x), sum(&float4::y), sum(&float4::z), sum(&float4::w)}};
}

/// A panel is what one tile multiplies by in one round. Sizes of weights count loads of four words.
struct Layout {
    int tiles, members;
    int depth;  ///< in words
    int rounds, runs;
    bool takes_turns;  ///< whether the warpgroups do, at multiplying
    int resident;      ///< how many panels stay in shared memory; the others are read again at each step

    NERV_SHARED int panels() const { return rounds * tiles; }
    NERV_SHARED int panel_size() const { return kGroupWarps * runs * kRunLoads; }
    NERV_SHARED int share_size() const { return panels() * panel_size(); }
    NERV_SHARED int quads_a_quarter() const { return members / kPeers * tiles; }

    /// A warpgroup's vectors lie in a box by run, utterance and word.
    NERV_SHARED int vector_words() const { return static_cast<int>(round_up(depth, kRunWords)) * kUtterances; }
    static NERV_SHARED int vector_place(int slot, int word) {
        return (word / kRunWords * kUtterances + slot) * kRunWords + word % kRunWords;
    }

    /// The parts of errors that one block sends to one peer.
    NERV_SHARED int part_words() const { return tiles * kUtterances * kQuad; }
    NERV_SHARED int backward_words() const { return kPeers * (vector_words() + members * part_words()); }
};

template <class Sweep>
struct Job {
    Sweep sweep;
    Layout layout;
    const uint4* weights;  ///< by direction, member, round, tile, warp, run, fragment and lane
    bool is_aligned;       ///< whether every quad is whole, and one access in each matrix
};

struct Member : Unit {
    int group = static_cast<int>(threadIdx.x / kGroupThreads);
    int thread = static_cast<int>(threadIdx.x % kGroupThreads);
    int warp = thread / kWarp;
    int lane = thread % kWarp;
    int block = static_cast<int>(blockIdx.x);
    int tile, slot;        ///< which of the block's quads, and of the warpgroup's utterances
    int slots;             ///< how many utterances the warpgroup has
    bool has_twin;         ///< whether both warpgroups have some
    int count;             ///< how many of the quad's units the layer has
    int first_row, pitch;  ///< the utterance's row at step 0, and how far it moves at each step
    Steps steps;

    __device__ Member(const kernels::Sweep& s, const Layout& layout, const Mail& mail)
        : tile(thread % layout.tiles), slot(thread / layout.tiles) {
        const int team = mail.first_team + static_cast<int>(blockIdx.y);
        const int first = (team / s.directions * kGroups + group) * kUtterances;
        direction = team % s.directions;
        utterance = first + slot;
        number = Index{block * layout.tiles + tile} * kQuad;
        slots = min(static_cast<int>(s.batch) - first, kUtterances);
        has_twin = first + (1 - group) * kUtterances < s.batch;
        count = has_quad() ? min(static_cast<int>(s.units - number), kQuad) : 0;
        if (count > 0) steps = Steps(s, *this);
        first_row = static_cast<int>(s.frame(direction, 0) * s.batch + utterance);
        pitch = static_cast<int>(direction == 0 ? s.batch : -s.batch);
        pin(group, warp, lane, tile, slot, count, pitch);
    }

    /// Even a quad beyond the layer's units sends mail, which is zeros.
    __device__ bool has_quad() const { return slot < slots; }

    __device__ void wait_for_group() const {
        asm volatile("bar.sync %0, %1;" : : "r"(group + 1), "n"(kGroupThreads) : "memory");
    }
};

/// Makes a warp and its twin in the other warpgroup multiply in turn. Left alone they fall into step, and then want
/// the same part of the multiprocessor at every moment.
class Turns {
public:
    __device__ Turns(const Layout& layout, const Member& me)
        : barrier_(layout.takes_turns && me.has_twin ? kFirstBarrier + kGroups * me.warp + me.group : 0) {
        pin(barrier_);
        if (me.group == 1) pass();
    }

    __device__ void await() const {
        if (barrier_ != 0) asm volatile("bar.sync %0, %1;" : : "r"(barrier_), "n"(kGroups * kWarp) : "memory");
    }

    __device__ void pass() const {
        if (barrier_ != 0) asm volatile("bar.arrive %0, %1;" : : "r"(barrier_ ^ 1), "n"(kGroups * kWarp) : "memory");
    }

    /// Takes the last turn that was passed, so that no barrier is left half full.
    __device__ void finish(const Member& me) const {
        if (me.group == 0) await();
    }

private:
    static constexpr int kFirstBarrier = 4;
    int barrier_;
};

}  // namespace nerv::cuda::wide
