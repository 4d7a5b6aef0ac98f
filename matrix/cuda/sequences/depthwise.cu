// A block takes a tile of frames, and keeps all that it reads in shared memory. A thread takes two channels of a run of
// results, so that each value which it reads serves many products.
#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "cuda/device/brief_scratch.h"
#include "cuda/partial_sums.cuh"
#include "cuda/sequences/tiles.cuh"

namespace nerv::cuda {
namespace {

using kernels::Depthwise;
using kernels::DepthwiseGradient;
using kernels::DepthwiseTiles;
using Tile = DepthwiseTiles::Tile;

constexpr int kFrames = DepthwiseTiles::kFrames;
// A longer kernel goes through in parts.
constexpr int kTaps = 32;
constexpr int kWarps = 4;

template <class T>
constexpr int kOwnChannels = sizeof(T) == 8 ? 1 : 2;
template <class T>
constexpr int kChannels = kWarp * kOwnChannels<T>;
template <class T>
using Channels = Pack<Compute<T>, kOwnChannels<T>>;

__device__ int taps_from(Index first_tap, Index size) { return static_cast<int>(min(size - first_tap, Index{kTaps})); }

// The block's channels of some rows.
template <class T, int kRows>
struct alignas(16) Strip {
    T at[kRows][kChannels<T>];

    // Starts to copy row `first + k step` to place k, for k from `begin` to `end`. The other places get zeros.
    __device__ __forceinline__ void fetch(const View& from, Index first, Index step, int begin, int end) {
        using Elements = Pack<T, kPackSize<T>>;
        constexpr int kAcross = kChannels<T> / kPackSize<T>;
        constexpr int kDown = kWarps * kWarp / kAcross;
        static_assert(kRows % kDown == 0);
        const int thread = static_cast<int>(threadIdx.y * kWarp + threadIdx.x);
        const int own = thread % kAcross * kPackSize<T>;
        const Index col = Index{blockIdx.y} * kChannels<T> + own;
        const T* row = from.row<T>(first + thread / kAcross * step) + col;
        const Index next = kDown * step * from.stride;
        const auto place = [&](int k) { return reinterpret_cast<Elements*>(&at[k][own]); };
        if (Elements::fits(row, from.ncol - col) && from.stride % kPackSize<T> == 0) {
#pragma unroll
            for (int turn = 0; turn < kRows / kDown; ++turn, row += next) {
                const int k = turn * kDown + thread / kAcross;
                if (k >= begin && k < end) __pipeline_memcpy_async(place(k), row, sizeof(Elements));
                if (k < begin || k >= end) *place(k) = {};
            }
        } else {
#pragma unroll 1
            for (int k = thread / kAcross; k < kRows; k += kDown, row += next)
                *place(k) = Elements::load(row, k >= begin && k < end ? from.ncol - col : 0);
        }
    }

    __device__ __forceinline__ Channels<T> operator[](int k) const {
        const auto own = Pack<T, kOwnChannels<T>>::load(&at[k][threadIdx.x * kOwnChannels<T>], WholePack{});
        if constexpr (std::is_same_v<T, BFloat16>) {
            const auto both = std::bit_cast<unsigned>(own);
            return {{__uint_as_float(both << 16), __uint_as_float(both & 0xFFFF0000)}};
        } else {
            return own;
        }
    }
};

// What a tile sees, and the terms that it is correlated with: weights, or the errors at its frames.
template <class T, int kTerms>
struct Operands {
    Strip<T, kFrames + kTaps> frames;
    Strip<T, kTerms> terms;

    // This also waits for the terms.
    __device__ __forceinline__ void read(const View& in, const Tile& tile, Index dilation, Index first_tap, int taps) {
        const Index first = tile.first_seen + first_tap * dilation;
        const auto places_before = [&](Index row) {
            const Index rows = max(row - first, Index{0});
            return static_cast<int>(min(dilation == 1 ? rows : ceil_div(rows, dilation), tile.count + taps - 1));
        };
        frames.fetch(in, first, dilation, places_before(tile.begin), places_before(tile.end));
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads();
    }

    // sums[r] += terms[k] frames[first + r + k], for each k below `count`.
    template <int kRun>
    __device__ __forceinline__ void correlate(Channels<T> (&sums)[kRun], int first, int count) const {
        Channels<T> seen[kRun + kTerms - 1];
#pragma unroll
        for (int r = 0; r < kRun - 1; ++r) seen[r] = frames[first + r];
        // Loads go in groups, since none can start before the branch above it.
        constexpr int kGroup = 4;
#pragma unroll
        for (int group = 0; group < kTerms; group += kGroup) {
            if (group >= count) break;
            Channels<T> factors[kGroup];
#pragma unroll
            for (int k = group; k < group + kGroup; ++k) {
                seen[k + kRun - 1] = frames[first + k + kRun - 1];
                factors[k - group] = terms[k];
            }
#pragma unroll
            for (int k = group; k < group + kGroup; ++k) {
                if (k >= count) break;
#pragma unroll
                for (int r = 0; r < kRun * kOwnChannels<T>; ++r) {
                    const int c = r % kOwnChannels<T>;
                    sums[r / kOwnChannels<T>].at[c] += factors[k - group].at[c] * seen[k + r / kOwnChannels<T>].at[c];
                }
            }
        }
    }
};

// Writes the first `count` sums, to rows `first + r step`.
template <class Out, class C, int kOwn, int kRun>
__device__ __forceinline__ void write(const View& out, Index first, Index step, int count,
                                      const Pack<C, kOwn> (&sums)[kRun]) {
    const Index col = (Index{blockIdx.y} * kWarp + threadIdx.x) * kOwn;
    Out* row = out.row<Out>(first) + col;
    const auto store = [&](auto room) {
#pragma unroll
        for (int r = 0; r < kRun; ++r, row += step * out.stride) {
            Pack<Out, kOwn> pack;
#pragma unroll
            for (int c = 0; c < kOwn; ++c) pack.at[c] = convert<Out>(sums[r].at[c]);
            if (r < count) pack.store(row, room);
        }
    };
    const bool is_whole = Pack<Out, kOwn>::fits(row, out.ncol - col) && out.stride % kOwn == 0;
    is_whole ? store(WholePack{}) : store(out.ncol - col);
}

// Each warp takes a run of the frames.
template <class T>
__global__ void __launch_bounds__(kWarps* kWarp, 5) convolve(const __grid_constant__ Depthwise kernel) {
    constexpr int kRun = kFrames / kWarps;
    __shared__ Operands<T, kTaps> operands;
    await_previous_kernel();
    const Tile tile = find_tile(kernel, blockIdx.x);
    if (tile.count == 0) return;
    const Index dilation = kernel.window.dilation;
    const int first = static_cast<int>(threadIdx.y) * kRun;
    const int count = static_cast<int>(tile.count) - first;
    Channels<T> sums[kRun] = {};
    for (Index first_tap = 0; first_tap < kernel.window.size && tile.begin < tile.end; first_tap += kTaps) {
        const int taps = taps_from(first_tap, kernel.window.size);
        if (first_tap > 0) __syncthreads();
        operands.terms.fetch(kernel.weights, kernel.weight_row(first_tap), kernel.is_reversed ? -1 : 1, 0, taps);
        operands.read(kernel.in, tile, dilation, first_tap, taps);
        if (count > 0) operands.correlate(sums, first, taps);
    }
    if (count <= 0) return;
    const Index row = tile.first + first * dilation;
    kernel.out.type == kernel.in.type ? write<T>(kernel.out, row, dilation, count, sums)
                                      : write<Compute<T>>(kernel.out, row, dilation, count, sums);
}

void depthwise(const Depthwise& kernel) {
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        const dim3 grid(blocks_for(kernel.tiles(), 1), blocks_for(kernel.in.ncol, kChannels<T>));
        start_early(convolve<T>, {grid, {kWarp, kWarps}}, kernel);
    });
}

constexpr int kSummingBlocksEach = 6;

// Each warp takes a run of the taps. Blocks take the tiles in turn, and each has rows of `partials` to itself.
template <class T>
__global__ void __launch_bounds__(kWarps* kWarp, kSummingBlocksEach)
    sum_tiles(const __grid_constant__ DepthwiseGradient kernel, Index tiles, const View partials) {
    constexpr int kRun = kTaps / kWarps;
    __shared__ Operands<T, kFrames> operands;
    await_previous_kernel();
    const Index dilation = kernel.window.dilation;
    const Index first_tap = Index{blockIdx.z} * kTaps;
    const int taps = taps_from(first_tap, kernel.window.size);
    const int first = static_cast<int>(threadIdx.y) * kRun;
    Channels<T> sums[kRun] = {};
    for (Index number = blockIdx.x; number < tiles; number += gridDim.x) {
        const Tile tile = find_tile(kernel, number);
        if (tile.count == 0 || tile.begin == tile.end) continue;
        const auto count = static_cast<int>(tile.count);
        __syncthreads();
        operands.terms.fetch(kernel.errors, tile.first, dilation, 0, count);
        operands.read(kernel.in, tile, dilation, first_tap, taps);
        if (first < taps) operands.correlate(sums, first, count);
    }
    write<Compute<T>>(partials, blockIdx.x * kernel.window.size + first_tap + first, 1, taps - first, sums);
}

void depthwise_gradient(const DepthwiseGradient& kernel) {
    kernels::with_depthwise_type(kernel.in.type, [&]<class T>() {
        using C = Compute<T>;
        const Index ncol = kernel.in.ncol;
        dim3 grid(1, blocks_for(ncol, kChannels<T>), blocks_for(kernel.window.size, kTaps));
        const Index room = Index{kSummingBlocksEach} * multiprocessor_count() / (Index{grid.y} * grid.z);
        grid.x = static_cast<unsigned>(std::clamp<Index>(room, 1, kernel.tiles()));
        const BriefScratch<C> scratch(grid.x * kernel.out.size());
        const View partials{scratch.get(), grid.x * kernel.out.nrow, ncol, ncol, type_of<C>()};
        start_early(sum_tiles<T>, {grid, {kWarp, kWarps}}, kernel, kernel.tiles(), partials);
        finish_partial_sums(kernel.out, scratch.get(), grid.x);
    });
}

const CudaKernels kRegistered(depthwise, depthwise_gradient);

}  // namespace
}  // namespace nerv::cuda
