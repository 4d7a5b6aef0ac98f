// What a chain that works out its product is written in, beside the prelude. Only NVRTC compiles this, for Hopper.
//
// One warpgroup multiplies two groups of rows at a time, and hands each over through shared memory, rounded. The other
// warps take it through the chain meanwhile. Columns and rows are dealt to the blocks as in any chain.
#pragma once

#include "jit/prelude.cuh"

struct alignas(64) CUtensorMap {
    std::uint64_t opaque[16];
};

namespace nerv::cuda {
inline constexpr int kWarp = 32;
}

#include "cuda/hopper.cuh"

#define NERV_PANEL __cluster_dims__(1, Panel::kCluster, 1) __launch_bounds__(Panel::kAcross* Panel::kDown, 1)

namespace nerv::cuda {

using jit::Panel;

inline constexpr int kChainThreads = Panel::kAcross * Panel::kGroupRows;
inline constexpr int kStages = hopper::kWarpgroup / kWarp, kStageSlabs = Panel::kStageDepth / Panel::kSlab,
                     kHandovers = 4;

NERV_FORMULA unsigned thread_in_block() { return threadIdx.y * Panel::kAcross + threadIdx.x; }
NERV_FORMULA unsigned lane() { return thread_in_block() % kWarp; }
/// The shuffle shows the compiler that all its threads agree.
NERV_FORMULA unsigned warp_in_block() { return __shfl_sync(~0U, thread_in_block() / kWarp, 0); }

/// All of a block's shared memory.
template <int kDepth>
struct PanelMemory {
    union {
        BFloat16 b[kDepth / Panel::kSlab][2][Panel::kSlab][Panel::kSlab];
        float sums[Panel::kGroupRows][Panel::kCols];  ///< of each thread's columns, once the products are done
    };
    BFloat16 a[kStages][kStageSlabs][2][Panel::kGroupRows][Panel::kSlab];
    /// The extra columns put neighbouring rows on different banks.
    BFloat16 products[kHandovers][Panel::kGroupRows][Panel::kCols + 8];
    hopper::Barrier has_b, filled[kStages], emptied[kStages], ready[kHandovers], taken[kHandovers];

    static NERV_FORMULA PanelMemory& get() {
        static_assert(sizeof(PanelMemory) <= Panel::kSharedBytes);
        extern __shared__ __align__(1024) char memory[];
        return *reinterpret_cast<PanelMemory*>(memory);
    }

    /// Every thread of the cluster calls this first.
    NERV_FORMULA void open() {
        constexpr int kMultiplierWarps = hopper::kWarpgroup / kWarp;
        if (thread_in_block() == 0) {
            has_b.init(1);
            for (int k = 0; k < kStages; ++k) {
                filled[k].init(1);
                emptied[k].init(kMultiplierWarps * Panel::kCluster);
            }
            for (int k = 0; k < kHandovers; ++k) {
                ready[k].init(kMultiplierWarps / 2);
                taken[k].init(kChainThreads / kWarp);
            }
            hopper::publish_barriers();
        }
        __syncthreads();
        hopper::arrive_in_cluster();
        hopper::wait_for_cluster();
    }
};

NERV_FORMULA unsigned first_row_of(unsigned group) { return (blockIdx.x + group * gridDim.x) * Panel::kGroupRows; }

/// The warpgroup that multiplies. A step is one stage's share of the depth, for a pair of groups. These warps take
/// turns with the chain's to issue instructions, so they must need very few for a step.
template <int kDepth, bool kTransposeB>
class Multiplier {
public:
    NERV_FORMULA Multiplier(const CUtensorMap& a, unsigned nrow) : a_(a), nrow_(nrow) {}

    NERV_FORMULA void run(const CUtensorMap& b) {
        if (warp_ == 0 && hopper::is_elected()) fetch_panel(b);
        __syncwarp();
        fetch(warp_);
        shared_.has_b.wait(0);
        unsigned step = 0;
        for (unsigned group = 0; first_row_of(group) < nrow_; group += 2) {
            hopper::Sums sums;
#pragma unroll
            for (int part = 0; part < kSteps; ++part, ++step) {
                shared_.filled[step % kStages].wait(step / kStages);
                start(sums, step % kStages, part * kStageSlabs);
                sums.wait_for_earlier();
                if (part > 0) release(step - 1);
                if (step > 0 && (step - 1) % kStages == warp_) fetch(step - 1 + kStages);
            }
            sums.wait();
            release(step - 1);
            hand_over(sums, group + warp_ / 2);
        }
        // A block must not end while the other may still arrive at its barriers, or has yet to get a box from it.
        hopper::arrive_in_cluster();
        hopper::wait_for_cluster();
    }

private:
    static constexpr int kSteps = kDepth / Panel::kStageDepth;

    NERV_FORMULA void fetch_panel(const CUtensorMap& b) {
        shared_.has_b.arrive_expecting(sizeof(shared_.b));
#pragma unroll 1
        for (int box = 0; box < 2 * kDepth / Panel::kSlab; ++box) {
            const int depth = box / 2 * Panel::kSlab;
            const int col = blockIdx.y * Panel::kCols + box % 2 * Panel::kSlab;
            hopper::copy_box(shared_.b[box / 2][box % 2], b, kTransposeB ? col : depth, kTransposeB ? depth : col,
                             shared_.has_b);
        }
    }

    NERV_FORMULA bool exists(unsigned step) const { return first_row_of(step / kSteps * 2) < nrow_; }

    // Each warp fills one of the stages, and each block of the cluster fetches one group of a pair for both.
    NERV_FORMULA void fetch(unsigned step) {
        if (!exists(step)) return;
        if (step >= kStages) shared_.emptied[warp_].wait(step / kStages - 1);
        if (hopper::is_elected()) {
            const unsigned half = blockIdx.y % Panel::kCluster;
            shared_.filled[warp_].arrive_expecting(sizeof(shared_.a[0]));
#pragma unroll
            for (int slab = 0; slab < kStageSlabs; ++slab) {
                hopper::share_box(shared_.a[warp_][slab][half], a_, first_row_of(step / kSteps * 2 + half),
                                  step % kSteps * Panel::kStageDepth + slab * Panel::kSlab, shared_.filled[warp_],
                                  Panel::kCluster);
            }
        }
        __syncwarp();
    }

    NERV_FORMULA void start(hopper::Sums& sums, unsigned stage, int first_slab) const {
        // A description counts 16 bytes. Along the depth, 16 elements are in one row of a box, or in as many rows.
        constexpr int kNextA = sizeof(BFloat16), kNextB = kTransposeB ? kNextA : sizeof(shared_.b[0][0][0]);
        const std::uint64_t a = hopper::moved(hopper::describe(shared_.a), stage * (sizeof(shared_.a[0]) / 16));
        const std::uint64_t b = hopper::describe(shared_.b, kTransposeB ? 16 : sizeof(shared_.b[0][0]));
        sums.start<4 * kStageSlabs>([&](int part) {
            sums.add_bf16<false, kTransposeB>(
                hopper::moved(a, part / 4 * (sizeof(shared_.a[0][0]) / 16) + part % 4 * kNextA),
                hopper::moved(b, (first_slab + part / 4) * (sizeof(shared_.b[0]) / 16) + part % 4 * kNextB));
        });
    }

    NERV_FORMULA void release(unsigned step) {
        if (lane() < Panel::kCluster && exists(step + kStages)) shared_.emptied[step % kStages].arrive_in(lane());
    }

    NERV_FORMULA void hand_over(const hopper::Sums& sums, unsigned group) {
        const unsigned place = group % kHandovers;
        const unsigned row = warp_ % 2 * 16 + lane() / 4;
        if (group >= kHandovers) shared_.taken[place].wait(group / kHandovers - 1);
        sums.each_pair([&](unsigned which, unsigned col, float2 pair) {
            Pack<BFloat16, 2> rounded;
            rounded.round_from({pair.x, pair.y});
            *reinterpret_cast<unsigned*>(&shared_.products[place][row + 8 * which][col]) = rounded.pairs[0];
        });
        __syncwarp();
        if (lane() == 0) shared_.ready[place].arrive();
    }

    PanelMemory<kDepth>& shared_ = PanelMemory<kDepth>::get();
    const unsigned warp_ = warp_in_block() - kChainThreads / kWarp;
    const CUtensorMap& a_;
    const unsigned nrow_;
};

template <bool kWhole, int kDepth>
class PanelThread : public Thread<float, 8, kWhole, 0> {
public:
    NERV_FORMULA explicit PanelThread(const jit::Arguments& arguments)
        : Thread<float, 8, kWhole, 0>((PanelMemory<kDepth>::get().open(), arguments)) {
        this->first_row = first_row_of(0);
    }

    NERV_FORMULA bool is_multiplier() const { return warp_in_block() >= kChainThreads / kWarp; }

    template <bool kTransposeB>
    NERV_FORMULA void multiply(const CUtensorMap& a, const CUtensorMap& b) const {
        Multiplier<kDepth, kTransposeB>(a, static_cast<unsigned>(this->chain.nrow)).run(b);
    }

    NERV_FORMULA void move_on() { this->first_row = first_row_of(++group_); }

    /// This thread's pack of the product.
    NERV_FORMULA Pack<BFloat16, 8> receive() {
        const unsigned place = group_ % kHandovers;
        shared_.ready[place].wait(group_ / kHandovers);
        Pack<BFloat16, 8> pack;
        pack.units[0] = *reinterpret_cast<const uint4*>(&shared_.products[place][threadIdx.y][8 * threadIdx.x]);
        __syncwarp();
        if (lane() == 0) shared_.taken[place].arrive();
        return pack;
    }

    NERV_FORMULA void store_partial_sums(int number, float (&sums)[8]) {
        wait_for_chain_threads();
#pragma unroll
        for (int e = 0; e < 8; ++e) shared_.sums[threadIdx.y][8 * threadIdx.x + e] = sums[e];
        wait_for_chain_threads();
        const int own = thread_in_block();
        const Index col = blockIdx.y * Panel::kCols + own;
        if (own >= Panel::kCols || col >= this->chain.ncol) return;
        float total = 0;
#pragma unroll
        for (int y = 0; y < Panel::kGroupRows; ++y) total += shared_.sums[y][own];
        this->partial_sums(number)[col] = total;
    }

private:
    static NERV_FORMULA void wait_for_chain_threads() {
        __syncwarp();
        asm volatile("bar.sync 1, %0;" ::"n"(kChainThreads) : "memory");
    }

    PanelMemory<kDepth>& shared_ = PanelMemory<kDepth>::get();
    unsigned group_ = 0;
};

}  // namespace nerv::cuda
