// Floating-point atomics would add rows in any order. So the rows are sorted by destination, which keeps their order
// within one, and each destination's run is summed by the threads of its first row.
#include <bit>
#include <cub/device/device_radix_sort.cuh>

#include "cuda/device/faults.h"
#include "cuda/launch.cuh"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

using kernels::ScatterAddRows;

// A bad index gets the destination `limit`, which sorts last and is skipped.
__global__ void list_moves(const kernels::Indices rows, std::uint64_t* to, Index* from, Fault* fault) {
    const Index i = thread_number();
    if (i >= rows.count) return;
    const Index destination = checked(rows, i, fault);
    to[i] = destination < 0 ? rows.limit : destination;
    from[i] = i;
}

template <class T>
__global__ void add_runs(const ScatterAddRows kernel, const std::uint64_t* to, const Index* from) {
    const PackPlace<1> place(kernel.in);
    if (place.count == 0) return;
    const std::uint64_t destination = to[place.row];
    if (destination == kernel.rows.limit || (place.row > 0 && to[place.row - 1] == destination)) return;
    T& cell = kernel.out.row<T>(static_cast<Index>(destination))[place.col];
    Wide<T> sum = widen(cell);
    for (Index k = place.row; k < kernel.rows.count && to[k] == destination; ++k) {
        sum = wrapping_add<Wide<T>>(sum, widen(kernel.in.row<T>(from[k])[place.col]));
    }
    cell = convert<T>(sum);
}

void scatter_add_rows(const ScatterAddRows& kernel) {
    const Index count = kernel.rows.count;
    const Scratch<std::uint64_t> destinations(2 * count);
    const Scratch<Index> sources(2 * count);
    cub::DoubleBuffer to(destinations.get(), destinations.get() + count);
    cub::DoubleBuffer from(sources.get(), sources.get() + count);
    start_each(list_moves, count, kernel.rows, to.Current(), from.Current(), fault_note());
    if (kernel.in.ncol == 0) return;

    const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(kernel.rows.limit) | 1));
    std::size_t bytes = 0;
    check(cub::DeviceRadixSort::SortPairs(nullptr, bytes, to, from, count, 0, bits, active_stream()));
    const Scratch<std::byte> workspace(static_cast<Index>(bytes));
    check(cub::DeviceRadixSort::SortPairs(workspace.get(), bytes, to, from, count, 0, bits, active_stream()));

    with_type(kernel.in.type,
              [&]<class T>() { start_each(add_runs<T>, kernel.in.size(), kernel, to.Current(), from.Current()); });
}

const CudaKernels kRegistered(scatter_add_rows);

}  // namespace
}  // namespace nerv::cuda
