// Kernels that pick whole rows.
#include <algorithm>
#include <cstring>
#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "kernels/layout.h"

namespace nerv::host {
namespace {

void gather_rows(const kernels::GatherRows& kernel) {
    require_valid(kernel.rows);
    const Index bytes = kernel.in.ncol * size_of(kernel.in.type);
    parallel_for(kernel.out.nrow, kernel.out.size(), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) {
            std::memcpy(kernel.out.address(i, 0), kernel.in.address(kernel.rows[i], 0), bytes);
        }
    });
}

struct Move {
    Index to, from;
    auto operator<=>(const Move&) const = default;
};

// Adds the rows of one run of moves to their common destination, and rounds once.
template <class W>
void add_run(const kernels::ScatterAddRows& kernel, const Move* first, const Move* stop, std::vector<W>& scratch) {
    const Index ncol = kernel.out.ncol;
    W* sum = scratch.data();
    W* term = sum + ncol;
    const View destination = kernel.out.block(first->to, 0, 1, ncol);
    copy_block(view_of(sum, 1, ncol), destination);
    for (const Move* move = first; move != stop; ++move) {
        copy_block(view_of(term, 1, ncol), kernel.in.block(move->from, 0, 1, ncol));
        for (Index j = 0; j < ncol; ++j) sum[j] = wrapping_add(sum[j], term[j]);
    }
    copy_block(destination, view_of(sum, 1, ncol));
}

void scatter_add_rows(const kernels::ScatterAddRows& kernel) {
    require_valid(kernel.rows);
    if (kernel.in.ncol == 0) return;
    std::vector<Move> moves(kernel.rows.count);
    for (Index i = 0; i < kernel.rows.count; ++i) moves[i] = {kernel.rows[i], i};
    std::ranges::sort(moves);
    const Move* const end = moves.data() + moves.size();
    with_compute(kernel.out.type, [&]<class C>() {
        parallel_for(kernel.rows.count, kernel.in.size(), [&](Index first, Index stop) {
            std::vector<Wide<C>> scratch(2 * kernel.out.ncol);
            // A run belongs to the thread that holds its first move.
            for (Index k = first; k < stop; ++k) {
                if (k > 0 && moves[k - 1].to == moves[k].to) continue;
                const Move* run = &moves[k];
                add_run(kernel, run, std::find_if(run, end, [&](Move move) { return move.to != run->to; }), scratch);
            }
        });
    });
}

void one_hot(const kernels::OneHot& kernel) {
    require_valid(kernel.labels);
    for (Index i = 0; i < kernel.labels.count; ++i) kernel.out.set(i, kernel.labels[i], 1.0F);
}

void splice(const kernels::Splice& kernel) {
    const Index bytes = kernel.in.ncol * size_of(kernel.in.type);
    const Index frames = kernel.out.ncol / kernel.in.ncol;
    parallel_for(kernel.out.nrow, kernel.out.size(), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) {
            std::byte* row = kernel.out.address(i, 0);
            for (Index k = 0; k < frames; ++k) {
                const Index source = std::clamp<Index>(i - kernel.left + k, 0, kernel.in.nrow - 1);
                std::memcpy(row + k * bytes, kernel.in.address(source, 0), bytes);
            }
        }
    });
}

const HostKernels kRegistered(gather_rows, scatter_add_rows, one_hot, splice);

}  // namespace
}  // namespace nerv::host
