#include "cuda/early.cuh"
#include "cuda/launch.cuh"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

template <class To, class From>
constexpr int kSharedPackSize = sizeof(To) > sizeof(From) ? kPackSize<To> : kPackSize<From>;

template <class To, class From>
__global__ void convert_packs(const View out, const View in) {
    constexpr int kSize = kSharedPackSize<To, From>;
    const PackPlace<kSize> place(out);
    await_previous_kernel();
    if (place.count == 0) return;
    const auto from = Pack<From, kSize>::load(in.row<From>(place.row) + place.col, place.count);
    Pack<To, kSize> to;
#pragma unroll
    for (int e = 0; e < kSize; ++e) to.at[e] = convert<To>(from.at[e]);
    to.store(out.row<To>(place.row) + place.col, place.count);
}

// A kernel also serves rows of one type: it is quicker than the copy engine's pitched copy, above all on short rows.
void copy(const kernels::Copy& kernel) {
    const View& out = kernel.out;
    const View& in = kernel.in;
    with_type(out.type, [&]<class To>() {
        with_type(in.type, [&]<class From>() {
            const Index threads = PackPlace<kSharedPackSize<To, From>>::threads(out);
            start_early(convert_packs<To, From>, {blocks_for(threads, kThreads), kThreads}, out, in);
        });
    });
}

const CudaKernels kRegistered(copy);

}  // namespace
}  // namespace nerv::cuda
