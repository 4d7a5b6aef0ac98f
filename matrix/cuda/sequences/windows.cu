// Copies frames into the windows that see them, and adds them back. Finding a row's utterance takes longer than moving
// a pack, so a thread takes one pack from each of several parts of its row, for every tap.
#include "cuda/launch.cuh"
#include "cuda/math.cuh"
#include "kernels/utterances.h"

namespace nerv::cuda {
namespace {

constexpr int kParts = 4;

template <class T, int kSize>
__global__ void unfold_packs(const kernels::Unfold kernel, const View part) {
    const PackPlace<kSize> at(part);
    if (at.count == 0) return;
    const Index ncol = kernel.in.ncol;
    const auto place = kernel.windows.place(at.row);
    for (Index tap = 0; tap < kernel.window.size; ++tap) {
        const Index source = kernel.source(place, tap);
        Pack<T, kSize> packs[kParts] = {};
#pragma unroll
        for (int k = 0; k < kParts; ++k) {
            const Index col = at.col + k * part.ncol;
            if (source >= 0 && col < ncol) packs[k] = Pack<T, kSize>::load(kernel.in.row<T>(source) + col, WholePack{});
        }
#pragma unroll
        for (int k = 0; k < kParts; ++k) {
            const Index col = at.col + k * part.ncol;
            if (col < ncol) packs[k].store(kernel.out.row<T>(at.row) + tap * ncol + col, WholePack{});
        }
    }
}

template <class T, int kSize>
__global__ void fold_packs(const kernels::Fold kernel, const View part) {
    const PackPlace<kSize> at(part);
    if (at.count == 0) return;
    const Index ncol = kernel.out.ncol;
    const auto place = kernel.frames.place(at.row);
    Compute<T> sums[kParts][kSize] = {};
    for (Index tap = 0; tap < kernel.window.size; ++tap) {
        const Index source = kernel.source(place, tap);
        if (source < 0) continue;
#pragma unroll
        for (int k = 0; k < kParts; ++k) {
            // Without a branch, all the loads are under way at once.
            const Index col = min(at.col + k * part.ncol, ncol - kSize);
            const auto terms = Pack<T, kSize>::load(kernel.in.row<T>(source) + tap * ncol + col, WholePack{});
#pragma unroll
            for (int e = 0; e < kSize; ++e) sums[k][e] += widen(terms.at[e]);
        }
    }
#pragma unroll
    for (int k = 0; k < kParts; ++k) {
        const Index col = at.col + k * part.ncol;
        Pack<T, kSize> result;
#pragma unroll
        for (int e = 0; e < kSize; ++e) result.at[e] = convert<T>(sums[k][e]);
        if (col < ncol) result.store(kernel.out.row<T>(at.row) + col, WholePack{});
    }
}

// Starts the kernel that `choose` gives for the largest packs that are whole and aligned in both matrices.
template <class T, int kSize = kPackSize<T>, class Kernel, class Choose>
void start_in_packs(const Kernel& kernel, Index ncol, const Choose& choose) {
    if constexpr (kSize > 1) {
        const auto fits = [](const View& view) {
            return view.stride % kSize == 0 && reinterpret_cast<std::uintptr_t>(view.data) % (kSize * sizeof(T)) == 0;
        };
        if (ncol % kSize != 0 || !fits(kernel.in) || !fits(kernel.out))
            return start_in_packs<T, kSize / 2>(kernel, ncol, choose);
    }
    const View part{.nrow = kernel.out.nrow, .ncol = ceil_div(ncol, kParts * kSize) * kSize};
    start_each(choose.template operator()<kSize>(), PackPlace<kSize>::threads(part), kernel, part);
}

void unfold(const kernels::Unfold& kernel) {
    with_bits(kernel.in.type, [&]<class T>() {
        start_in_packs<T>(kernel, kernel.in.ncol, []<int kSize>() { return unfold_packs<T, kSize>; });
    });
}

void fold(const kernels::Fold& kernel) {
    with_floating(kernel.in.type, [&]<class T>() {
        start_in_packs<T>(kernel, kernel.out.ncol, []<int kSize>() { return fold_packs<T, kSize>; });
    });
}

const CudaKernels kRegistered(unfold, fold);

}  // namespace
}  // namespace nerv::cuda
