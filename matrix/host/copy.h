#pragma once

#include "core/units.h"
#include "core/view.h"
#include "host/parallel.h"

namespace nerv::host {

/// How many elements a kernel converts at a time when it has no loop for their type. They stay in the L1 cache.
inline constexpr Index kStageSize = 1024;

/// out = in, between any two types, on the calling thread.
void copy_block(const View& out, const View& in);

/// out = the transpose of in, within one type, on the calling thread.
void transpose_block(const View& out, const View& in);

/// Whether a result is so large that it should bypass the cache, which spares reading what it overwrites.
inline bool is_worth_streaming(const View& out) { return out.size() * size_of(out.type) >= 16 * kMiB; }

/// As copy_block within one type, but past the cache. Other threads see the result only after `end_streaming`.
void stream_block(const View& out, const View& in);
void end_streaming();

inline View part_of(const View& view, Tile tile) { return view.block(tile.row, tile.col, tile.nrow, tile.ncol); }

template <class T>
View view_of(T* data, Index nrow, Index ncol) {
    return {data, nrow, ncol, ncol, type_of<T>()};
}

}  // namespace nerv::host
