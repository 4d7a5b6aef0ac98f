// In the depthwise kernels a block takes a tile of frames, and keeps the frames that it sees in shared memory. A thread
// takes one channel of a run of frames, so that each value which it reads serves many products.
#include <algorithm>

#include "cuda/brief_scratch.h"
#include "cuda/partial_sums.cuh"
#include "kernels/convolution.h"

namespace nerv::cuda {
namespace {

using kernels::Depthwise;
using kernels::DepthwiseGradient;
using Tile = kernels::DepthwiseTiles::Tile;

constexpr int kChannels = Depthwise::kChannels;
constexpr int kRuns = kThreads / kChannels;
constexpr int kRun = Depthwise::kFrames / kRuns;
// A longer kernel goes through in parts.
constexpr int kTaps = 32;
constexpr int kSeen = Depthwise::kFrames + kTaps - 1;
constexpr int kBlocksEach = 3;

// This thread's share of a tile.
struct Share {
    Index col = Index{blockIdx.y} * kChannels + threadIdx.x;
    int first = static_cast<int>(threadIdx.y) * kRun;
};

__device__ int taps_from(Index first_tap, Index size) { return static_cast<int>(min(size - first_tap, Index{kTaps})); }

template <class T>
struct alignas(16) SeenFrames {
    T at[kSeen][kChannels];

    // All the loads are under way before the first is awaited.
    __device__ void read(const View& in, const Tile& tile, Index dilation, Index first_tap, int taps) {
        using Elements = Pack<T, kPackSize<T>>;
        constexpr int kAcross = kChannels / kPackSize<T>;
        constexpr int kDown = kThreads / kAcross;
        constexpr int kTurns = (kSeen + kDown - 1) / kDown;
        const int thread = static_cast<int>(threadIdx.y * kChannels + threadIdx.x);
        const int own = thread % kAcross * kPackSize<T>;
        const Index col = Index{blockIdx.y} * kChannels + own;
        const int needed = col < in.ncol ? static_cast<int>(tile.count) + taps - 1 : 0;
        Elements packs[kTurns];
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            const int k = turn * kDown + thread / kAcross;
            const Index row = tile.first_seen + (first_tap + k) * dilation;
            packs[turn] =
                k < needed && tile.sees(row) ? Elements::load(in.row<T>(row) + col, in.ncol - col) : Elements{};
        }
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
            const int k = turn * kDown + thread / kAcross;
            if (k < kSeen) *reinterpret_cast<Elements*>(&at[k][own]) = packs[turn];
        }
        __syncthreads();
    }

    // Calls `visit(tap, r, x)` with what frame r of this thread's run sees through each tap.
    template <class Visit>
    __device__ __forceinline__ void slide(const Share& share, int taps, const Visit& visit) const {
        Compute<T> seen[kRun + kTaps - 1];
#pragma unroll
        for (int k = 0; k < kRun - 1; ++k) seen[k] = widen(at[share.first + k][threadIdx.x]);
        // Loads go in groups, since none can start before the branch above it.
        constexpr int kGroup = 4;
#pragma unroll
        for (int group = 0; group < kTaps; group += kGroup) {
            if (group >= taps) break;
#pragma unroll
            for (int k = group + kRun - 1; k < group + kGroup + kRun - 1; ++k)
                seen[k] = widen(at[share.first + k][threadIdx.x]);
#pragma unroll
            for (int tap = group; tap < group + kGroup; ++tap) {
                if (tap >= taps) break;
#pragma unroll
                for (int r = 0; r < kRun; ++r) visit(tap, r, seen[tap + r]);
            }
        }
    }
};

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 1 : kBlocksEach) convolve(const Depthwise kernel) {
    using C = Compute<T>;
    __shared__ SeenFrames<T> frames;
    await_previous_kernel();
    const Tile tile = kernel.tile(blockIdx.x);
    if (tile.count == 0) return;
    const Share share;
    const bool has_work = share.col < kernel.in.ncol && share.first < tile.count;
    C sums[kRun] = {};
    for (Index first_tap = 0; first_tap < kernel.window.size && tile.begin < tile.end; first_tap += kTaps) {
        const int taps = taps_from(first_tap, kernel.window.size);
        const T* weight = kernel.weights.row<T>(kernel.weight_row(first_tap)) + share.col;
        const Index step = kernel.is_reversed ? -kernel.weights.stride : kernel.weights.stride;
        T weights[kTaps];
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap, weight += step) weights[tap] = has_work && tap < taps ? *weight : T{};
        frames.read(kernel.in, tile, kernel.window.dilation, first_tap, taps);
        if (has_work) frames.slide(share, taps, [&](int tap, int r, C x) { sums[r] += widen(weights[tap]) * x; });
    }
    if (!has_work) return;
    const int count = static_cast<int>(tile.count) - share.first;
    const Index step = kernel.window.dilation * kernel.out.stride;
    const auto write = [&]<class Out>(Out* out) {
        out += (tile.first + share.first * kernel.window.dilation) * kernel.out.stride + share.col;
#pragma unroll
        for (int r = 0; r < kRun; ++r, out += step) {
            if (r < count) *out = convert<Out>(sums[r]);
        }
    };
    kernel.out.type == kernel.in.type ? write(kernel.out.row<T>(0)) : write(kernel.out.row<C>(0));
}

void depthwise(const Depthwise& kernel) {
    const dim3 grid(blocks_for(kernel.tiles(), 1), blocks_for(kernel.in.ncol, kChannels));
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        start_early(convolve<T>, {grid, {kChannels, kRuns}}, kernel);
    });
}

// Blocks take the tiles in turn, and each writes its sums, in the result's shape, to its own part of `partials`.
template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 1 : kBlocksEach)
    sum_tiles(const DepthwiseGradient kernel, Index tiles, Compute<T>* partials) {
    using C = Compute<T>;
    __shared__ union {
        SeenFrames<T> frames;
        C passed[kTaps][kChannels];
    } shared;
    await_previous_kernel();
    const Share share;
    const Index first_tap = Index{blockIdx.z} * kTaps;
    const int taps = taps_from(first_tap, kernel.window.size);
    const Index step = kernel.window.dilation * kernel.errors.stride;
    C sums[kTaps] = {};
    for (Index number = blockIdx.x; number < tiles; number += gridDim.x) {
        const Tile tile = kernel.tile(number);
        if (tile.count == 0 || tile.begin == tile.end) continue;
        const int count = share.col < kernel.in.ncol ? static_cast<int>(tile.count) - share.first : 0;
        const T* error = kernel.errors.row<T>(tile.first) + share.first * step + share.col;
        T errors[kRun];
#pragma unroll
        for (int r = 0; r < kRun; ++r, error += step) errors[r] = r < count ? *error : T{};
        shared.frames.read(kernel.in, tile, kernel.window.dilation, first_tap, taps);
        if (count > 0)
            shared.frames.slide(share, taps, [&](int tap, int r, C x) { sums[tap] += widen(errors[r]) * x; });
    }

    C* out = partials + (blockIdx.x * kernel.window.size + first_tap) * kernel.in.ncol + share.col;
    for (unsigned run = 0; run < kRuns; ++run) {
        __syncthreads();
        if (threadIdx.y != run) continue;
#pragma unroll
        for (int tap = 0; tap < kTaps; ++tap) {
            C& passed = shared.passed[tap][threadIdx.x];
            passed = run == 0 ? sums[tap] : passed + sums[tap];
        }
    }
    __syncthreads();
    for (int tap = static_cast<int>(threadIdx.y); tap < taps && share.col < kernel.in.ncol; tap += kRuns) {
        out[tap * kernel.in.ncol] = shared.passed[tap][threadIdx.x];
    }
}

void depthwise_gradient(const DepthwiseGradient& kernel) {
    dim3 grid(1, blocks_for(kernel.in.ncol, kChannels), blocks_for(kernel.window.size, kTaps));
    const Index room = Index{kBlocksEach} * multiprocessor_count() / (Index{grid.y} * grid.z);
    grid.x = static_cast<unsigned>(std::clamp<Index>(room, 1, kernel.tiles()));
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        const BriefScratch<Compute<T>> partials(grid.x * kernel.out.size());
        start_early(sum_tiles<T>, {grid, {kChannels, kRuns}}, kernel, kernel.tiles(), partials.get());
        finish_partial_sums(kernel.out, partials.get(), grid.x);
    });
}

template <class T>
__global__ void unfold_columns(const kernels::UnfoldBins kernel) {
    const Index row = thread_number() / kernel.patches.ncol;
    if (row < kernel.planes.nrow) kernel.write<T>(row, thread_number() - row * kernel.patches.ncol);
}

void unfold_bins(const kernels::UnfoldBins& kernel) {
    with_bits(kernel.planes.type,
              [&]<class T>() { start_each(unfold_columns<T>, kernel.planes.nrow * kernel.patches.ncol, kernel); });
}

// A warp takes 32 channels, counted through all the rows. It reads across them, and writes along the bins of each.
template <class T>
__global__ void fold_channels(const kernels::FoldBins kernel) {
    __shared__ Compute<T> all_sums[kThreads / kWarp / 2][kWarp][kWarp + 1];
    auto& sums = all_sums[threadIdx.x / kWarp];
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    const kernels::Window window = kernel.window;
    const Index row = thread_number() / kernel.channels();
    const Index channel = thread_number() - row * kernel.channels();
    const bool exists = row < kernel.planes.nrow;
    const Index places = kernel.places();
    const T* patches = kernel.patches.row<T>(row * places) + channel * window.size;
    const Index plane = exists ? row * kernel.planes.stride + channel * kernel.bins : -1;
    for (Index first = 0; first < kernel.bins; first += kWarp) {
        const int count = static_cast<int>(min(kernel.bins - first, Index{kWarp}));
        for (int k = 0; k < count; ++k) sums[lane][k] = 0;
        for (Index tap = 0; tap < window.size && exists; ++tap) {
            const Index offset = tap * window.dilation - window.left - first;
            const Index stop = min(places, ceil_div(count - offset, window.stride));
#pragma unroll 4
            for (Index place = offset < 0 ? ceil_div(-offset, window.stride) : 0; place < stop; ++place) {
                sums[lane][place * window.stride + offset] += widen(patches[place * kernel.patches.stride + tap]);
            }
        }
        __syncwarp();
        for (int k = 0; k < kWarp; ++k) {
            const Index start = __shfl_sync(~0U, plane, k);
            if (start >= 0 && lane < count) kernel.planes.row<T>(0)[start + first + lane] = convert<T>(sums[k][lane]);
        }
        __syncwarp();
    }
}

void fold_bins(const kernels::FoldBins& kernel) {
    with_floating(kernel.planes.type, [&]<class T>() {
        start(fold_channels<T>, blocks_for(kernel.planes.nrow * kernel.channels(), kThreads / 2), kThreads / 2, kernel);
    });
}

const CudaKernels kRegistered(depthwise, depthwise_gradient, unfold_bins, fold_bins);

}  // namespace
}  // namespace nerv::cuda
