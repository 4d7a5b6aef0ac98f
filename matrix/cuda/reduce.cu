// One kernel does a reduction that gives enough blocks work. Otherwise the input is cut into segments, and a second
// kernel merges their partial results. No atomics are used, so the bits repeat.
#include "cuda/early.cuh"
#include "cuda/group.cuh"
#include "cuda/math.cuh"
#include "kernels/reduce.h"

namespace nerv::cuda {
namespace {

#include "kernels/reduce_formulas.h"

using kernels::Reduce;

constexpr int kLoadsInFlight = 4;
constexpr Index kBlocksPerMultiprocessor = 16;

template <class Formula, class V>
struct Accumulator {
    using X = std::conditional_t<Formula::kIndexed, Index, V>;
    using P = Partial<V, X>;

    static __device__ P start() { return Formula::lift(V{Formula::template kNeutral<V>}, constant<X>(0x1p62)); }

    static __device__ double center(const Reduce& kernel, Index i, Index j) {
        return Formula::kCentered && i < kernel.in.nrow && j < kernel.in.ncol ? kernel.center(i, j) : 0;
    }

    template <class T>
    static __device__ P add(P total, T x, Index place, double center) {
        auto value = static_cast<V>(widen(x));
        if constexpr (Formula::kCentered) value -= center;
        return Formula::merge(total, Formula::lift(value, static_cast<X>(place)));
    }

    // Adds those elements of packs `step` apart, the first at `place`, that lie within `left` of it.
    template <class T, int kSize>
    static __device__ P add_turn(P total, const Pack<T, kSize> (&packs)[kLoadsInFlight], Index place, int step,
                                 int left, double center) {
        // Within a turn places rise and are small, so an extreme needs no comparison of 64-bit places.
        auto best = static_cast<V>(widen(packs[0].at[0]));
        int best_offset = 0;
#pragma unroll
        for (int k = 0; k < kLoadsInFlight * kSize; ++k) {
            const int offset = k / kSize * step + k % kSize;
            if (k % kSize == 0 && offset >= left) break;
            const auto x = static_cast<V>(widen(packs[k / kSize].at[k % kSize]));
            if constexpr (Formula::kIndexed) {
                if (offset < left && (Formula::beats(x, best) || is_nan(x)) && !is_nan(best))
                    best = x, best_offset = offset;
            } else if (offset < left) {
                total = add(total, x, 0, center);
            }
        }
        return Formula::kIndexed ? add(total, best, place + best_offset, 0) : total;
    }

    static __device__ P merge_group(P partial) {
        const auto exchange = [](P p, unsigned distance) {
            return P{from_partner(p.value, distance), Formula::kPaired ? from_partner(p.extra, distance) : X{}};
        };
        return across_group(partial, [](P a, P b) { return Formula::merge(a, b); }, exchange);
    }

    // A line's result, or one segment's share of it.
    static __device__ void deliver(const Reduce& kernel, P* partials, Index line, P partial) {
        if (partials == nullptr) return kernel.write<Formula>(line, partial.value, partial.extra);
        partials[line * gridDim.y + blockIdx.y] = partial;
    }
};

template <class Formula, class T>
using AccumulatorFor = Accumulator<Formula, std::conditional_t<Formula::kRounds, Wide<T>, Compute<T>>>;

// A group takes one segment of one row.
template <class A, class T>
__global__ void reduce_rows(const Reduce kernel, Index segment, typename A::P* partials) {
    constexpr int kSize = kPackSize<T>;
    const Index i = group_number();
    const Index first = blockIdx.y * segment;
    const Index stop = i < kernel.in.nrow ? min(kernel.in.ncol, first + segment) : 0;
    const int step = static_cast<int>(blockDim.x) * kSize;
    await_previous_kernel();
    const double center = A::center(kernel, i, 0);
    auto total = A::start();
    for (Index j = first + threadIdx.x * kSize; j < stop; j += Index{kLoadsInFlight} * step) {
        const int left = static_cast<int>(min(stop - j, Index{kLoadsInFlight} * step));
        Pack<T, kSize> packs[kLoadsInFlight];
#pragma unroll
        for (int k = 0; k < kLoadsInFlight; ++k) {
            packs[k] = Pack<T, kSize>::load(kernel.in.row<T>(i) + j + k * step, left - k * step);
        }
        total = A::add_turn(total, packs, j, step, left, center);
    }
    total = A::merge_group(total);
    if (threadIdx.x == 0 && i < kernel.in.nrow) A::deliver(kernel, partials, i, total);
}

// A thread takes one pack of columns, in every blockDim.y-th row of a segment.
template <class A, class Formula, class T>
__global__ void reduce_cols(const Reduce kernel, Index segment, typename A::P* partials) {
    constexpr int kSize = kPackSize<T>;
    const Index j = thread_number() * kSize;
    const Index count = kernel.in.ncol - j;
    const Index stop = count > 0 ? min(kernel.in.nrow, (blockIdx.y + 1) * segment) : 0;
    await_previous_kernel();
    typename A::P totals[kSize];
    double centers[kSize];
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
        totals[e] = A::start();
        centers[e] = A::center(kernel, 0, j + e);
    }
    for (Index i = blockIdx.y * segment + threadIdx.y; i < stop; i += kLoadsInFlight * blockDim.y) {
        Pack<T, kSize> packs[kLoadsInFlight];
#pragma unroll
        for (int k = 0; k < kLoadsInFlight; ++k) {
            const Index row = i + k * blockDim.y;
            packs[k] = Pack<T, kSize>::load(kernel.in.row<T>(row) + j, row < stop ? count : 0);
        }
#pragma unroll
        for (int k = 0; k < kLoadsInFlight; ++k) {
            if (i + k * blockDim.y >= stop) break;
#pragma unroll
            for (int e = 0; e < kSize; ++e)
                totals[e] = A::add(totals[e], packs[k].at[e], i + k * blockDim.y, centers[e]);
        }
    }

    __shared__ typename A::P shared[kSize][kThreads];
    const unsigned own = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
    for (int e = 0; e < kSize; ++e) shared[e][own] = totals[e];
    for (unsigned live = blockDim.y; live > 1; live = (live + 1) / 2) {
        __syncthreads();
        if (threadIdx.y >= live / 2) continue;
#pragma unroll 1
        for (int e = 0; e < kSize; ++e) {
            shared[e][own] = Formula::merge(shared[e][own], shared[e][own + (live + 1) / 2 * blockDim.x]);
        }
    }
    __syncthreads();
    if (threadIdx.y < kSize && threadIdx.y < count) {
        A::deliver(kernel, partials, j + threadIdx.y, shared[threadIdx.y][threadIdx.x]);
    }
}

// A group merges the `count` partial results of one line.
template <class A, class Formula>
__global__ void merge_segments(const Reduce kernel, const typename A::P* partials, Index lines, Index count) {
    await_previous_kernel();
    const Index line = group_number();
    auto total = A::start();
    for (Index k = threadIdx.x; line < lines && k < count; k += blockDim.x) {
        total = Formula::merge(total, partials[line * count + k]);
    }
    total = A::merge_group(total);
    if (threadIdx.x == 0 && line < lines) kernel.write<Formula>(line, total.value, total.extra);
}

struct Layout {
    bool by_rows;
    Index lines;
    dim3 grid, block;
    Index segment;
};

Layout lay_out(const Reduce& kernel, Index pack_size) {
    const View& in = kernel.in;
    const Index packs = ceil_div(in.ncol, pack_size);
    const Index wanted_blocks = kBlocksPerMultiprocessor * multiprocessor_count();
    Layout layout{.by_rows = kernel.over == Over::rows || (kernel.over == Over::all && in.nrow <= in.ncol)};
    // What a block takes in one turn of its loop, of the `length` elements that make a line.
    Index turn = 0;
    Index length = 0;
    if (layout.by_rows) {
        const bool rows_fill_the_chip = in.nrow * kWarp >= wanted_blocks * kThreads / 2;
        layout.lines = in.nrow;
        layout.block = block_of_groups(ceil_div(packs, 4), rows_fill_the_chip ? kWarp : kThreads);
        layout.grid.x = blocks_for(in.nrow, layout.block.y);
        turn = layout.block.x * pack_size;
        length = in.ncol;
    } else {
        // Narrow blocks make more of them, which spares a short matrix the second kernel.
        const Index usual_width = in.nrow > 1024 ? kWarp : 8;
        const auto width = static_cast<unsigned>(packs <= kWarp ? packs : usual_width);
        layout.lines = in.ncol;
        layout.block = {width, kThreads / width};
        layout.grid.x = blocks_for(packs, width);
        turn = layout.block.y;
        length = in.nrow;
    }
    // Only a long line is worth a second kernel. Once it has one, a row may as well be cut finely.
    const Index least_turns = layout.by_rows && length >= 32 * turn ? kLoadsInFlight : 16;
    const Index segments = std::clamp<Index>(length / (least_turns * turn), 1, ceil_div(wanted_blocks, layout.grid.x));
    layout.segment = round_up(ceil_div(length, segments), turn);
    layout.grid.y = blocks_for(length, layout.segment);
    return layout;
}

template <class Formula, class T>
void reduce_as(const Reduce& kernel) {
    using A = AccumulatorFor<Formula, T>;
    const Layout layout = lay_out(kernel, kPackSize<T>);
    const Index lines = kernel.over == Over::all ? 1 : layout.lines;
    const Index pieces = layout.lines * layout.grid.y;
    const Scratch<typename A::P> partials(pieces > lines ? pieces : 0);
    if (layout.by_rows) {
        start_early(reduce_rows<A, T>, {layout.grid, layout.block}, kernel, layout.segment, partials.get());
    } else if constexpr (!Formula::kIndexed) {
        start_early(reduce_cols<A, Formula, T>, {layout.grid, layout.block}, kernel, layout.segment, partials.get());
    }
    if (pieces == lines) return;
    const dim3 block = block_of_groups(pieces / lines, kThreads);
    start_early(merge_segments<A, Formula>, {blocks_for(lines, block.y), block}, kernel, partials.get(), lines,
                pieces / lines);
}

template <class Formula, Reduction kReduction>
void reduce_by_type(const Reduce& kernel) {
    with_type(kernel.in.type, [&]<class T>() {
        if constexpr (kIsFloating<T> || takes_integers(kReduction)) reduce_as<Formula, T>(kernel);
    });
}

void reduce(const Reduce& kernel) {
    switch (kernel.reduction) {
#define NERV_CASE(name, Formula, ...) \
    case Reduction::name: return reduce_by_type<Formula, Reduction::name>(kernel);
        NERV_REDUCTIONS(NERV_CASE)
#undef NERV_CASE
    }
}

const CudaKernels kRegistered(reduce);

}  // namespace
}  // namespace nerv::cuda
