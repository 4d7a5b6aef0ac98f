// Threads for host kernels: OpenMP's, which BLAS uses too. The split depends only on the sizes and the thread count,
// so results repeat. `cost` is roughly the number of elements that copying would get through in the same time.
#pragma once

#include <functional>

#include "core/types.h"

namespace nerv::host {

/// How many threads `cost` is worth: 1 for small work.
Index threads_for(Index cost);

/// Starts the calling thread's team if it has none, and returns its size.
Index start_team();

/// Calls `body(task)` for each task in [0, tasks), each on its own thread. An exception reaches the caller.
void run_tasks(Index tasks, const std::function<void(Index)>& body);

/// Calls `body(first, stop)` on ranges that cover [0, count).
template <class Body>
void parallel_for(Index count, Index cost, const Body& body) {
    const Index tasks = std::min(count, threads_for(cost));
    const auto task = [&](Index k) { body(count * k / tasks, count * (k + 1) / tasks); };
    run_tasks(tasks, std::cref(task));
}

struct Tile {
    Index row, col, nrow, ncol;
};

/// Share `k` of `count` equal shares of a matrix: whole rows if there are enough of them, else columns.
Tile share_of(Index nrow, Index ncol, Index k, Index count);

/// Calls `body(tile)` on tiles that cover a matrix.
template <class Body>
void parallel_tiles(Index nrow, Index ncol, Index cost, const Body& body) {
    const Index tasks = threads_for(cost);
    const auto task = [&](Index k) { body(share_of(nrow, ncol, k, tasks)); };
    run_tasks(tasks, std::cref(task));
}

/// Cuts a tile, in row-major order, into ones of at most `limit` elements.
template <class Body>
void for_small_tiles(Tile tile, Index limit, const Body& body) {
    if (tile.ncol == 0) return;
    const Index cols = std::min(tile.ncol, limit);
    const Index rows = limit / cols;
    for (Index i = 0; i < tile.nrow; i += rows) {
        for (Index j = 0; j < tile.ncol; j += cols) {
            body(Tile{tile.row + i, tile.col + j, std::min(rows, tile.nrow - i), std::min(cols, tile.ncol - j)});
        }
    }
}

}  // namespace nerv::host
