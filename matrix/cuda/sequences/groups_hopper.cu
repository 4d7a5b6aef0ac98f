// A convolution in narrow groups, on tensor cores. A block takes one group of a tile of frames. Each tap sees the same
// frames one row on, so they are fetched once, and only the weights stream through shared memory.
#include "cuda/attention/panels.cuh"
#include "cuda/sequences/tiles.cuh"

namespace nerv::cuda {
namespace {

using attention::kSide;
using attention::Panel;
using kernels::GroupedConvolution;

static_assert(GroupedConvolution::kFrames == kSide && GroupedConvolution::kWidest == kSide);

constexpr int kTapsAtOnce = 4;

struct Room {
    Panel frames[2][1];
    Panel weights[2][kTapsAtOnce][1];
};

#if __CUDA_ARCH__ >= 800
using attention::HeadRows;

__device__ __forceinline__ void fetch_weights(Room& room, const GroupedConvolution& kernel, int first_tap) {
    const auto takes = static_cast<int>(kernel.takes());
#pragma unroll
    for (int k = 0; k < kTapsAtOnce; ++k) {
        const int tap = first_tap + k;
        const HeadRows rows(kernel.weights, static_cast<int>(blockIdx.y), static_cast<int>(kernel.gives()), tap * takes,
                            tap < kernel.window.size ? takes : 0);
        attention::fetch(room.weights[first_tap / kTapsAtOnce % 2][k], rows, 0, true);
    }
}

__device__ __forceinline__ void add_taps(attention::Tile& sums, const Room& room, int first_tap, int size) {
    const attention::Rounded blank([](int) { return 0.0F; });
    attention::Rounded seen[kTapsAtOnce] = {blank, blank, blank, blank};
    const int lane = attention::own_lane();
#pragma unroll
    for (int k = 0; k < kTapsAtOnce; ++k) {
        const int row = first_tap % kSide + k + attention::warp_row() + lane % 16;
        if (first_tap + k >= size) break;
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            seen[k].steps[step] =
                attention::load_matrices<false>(room.frames[row / kSide][0].unit(row % kSide, 2 * step + lane / 16));
        }
    }
#pragma unroll
    for (auto& of_tap : seen) {
#pragma unroll
        for (uint4& step : of_tap.steps) {
            attention::pin(step.x);
            attention::pin(step.y);
            attention::pin(step.z);
            attention::pin(step.w);
        }
    }
    sums.pin_all();
#pragma unroll
    for (int k = 0; k < kTapsAtOnce; ++k) sums.start(seen[k], room.weights[first_tap / kTapsAtOnce % 2][k][0]);
    sums.await();
}
#endif

__global__ void __launch_bounds__(hopper::kWarpgroup)
    convolve_groups([[maybe_unused]] const GroupedConvolution kernel) {
    await_previous_kernel();
#if __CUDA_ARCH__ >= 800
    extern __shared__ __align__(1024) std::byte memory[];
    Room& room = *reinterpret_cast<Room*>(memory);
    const GroupedConvolution::Tile tile = find_tile(kernel, blockIdx.x);
    if (tile.count == 0) return;
    const auto group = static_cast<int>(blockIdx.y);
    const auto size = static_cast<int>(tile.begin < tile.end ? kernel.window.size : 0);
    const HeadRows frames(kernel.in, group, static_cast<int>(kernel.takes()), static_cast<int>(tile.begin),
                          static_cast<int>(tile.end - tile.begin));
    attention::Tile sums[1] = {};
    if (size > 0) fetch_weights(room, kernel, 0);
    for (int tap = 0; tap < size; tap += kTapsAtOnce) {
        if (tap % kSide == 0) {
            const int first = static_cast<int>(tile.first_seen - tile.begin) + tap;
            __syncthreads();
            attention::fetch(room.frames[0], frames, first, true);
            attention::fetch(room.frames[1], frames, first + kSide, true);
        }
        attention::await_copies();
        if (tap + kTapsAtOnce < size) fetch_weights(room, kernel, tap + kTapsAtOnce);
        add_taps(sums[0], room, tap, size);
    }
    __syncthreads();
    const HeadRows out(kernel.out, group, static_cast<int>(kernel.gives()), static_cast<int>(tile.first),
                       static_cast<int>(tile.count));
    attention::store(sums, {1, 1}, room.frames[0], out, 0, true);
#endif
}

void convolve(const GroupedConvolution& kernel) {
    const dim3 grid(blocks_for(kernel.tiles(), 1), blocks_for(kernel.groups, 1));
    start_early(convolve_groups, {grid, hopper::kWarpgroup, sizeof(Room)}, kernel);
}

// Code for an older GPU lacks the instructions, even when the driver compiles it anew for a later one.
void can_convolve(const kernels::CanConvolveGroups& kernel) {
    *kernel.answer = attributes_of(convolve_groups).ptxVersion >= 80;
}

const CudaKernels kRegistered(convolve, can_convolve);

}  // namespace
}  // namespace nerv::cuda
