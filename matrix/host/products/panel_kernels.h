// The inner loops behind host/products/panels.h. They work on a slab: at most `kSlabDepth` rows of one panel's weights.
//
// A row of a panel has `kPanelWidth` cells. A cell holds one Char, Half or Float, or if it is rounded, the BFloat16 of
// two rows of the weights or the Byte of four, which is how the processor's dot products take them. A slab of Byte ends
// with two rows of floats: the scale of each column, and its sum.
#pragma once

#include <array>

#include "core/view.h"
#include "host/products/panels.h"

namespace nerv::host {

inline constexpr Index kSlabDepth = 512, kStripRows = 6;
inline constexpr Index kTileSide = 16, kAmxStripRows = 2 * kTileSide;

constexpr Index weights_in_cell(Type type) {
    if (type == Type::Byte) return 4;
    return type == Type::BFloat16 ? 2 : 1;
}

/// The rows of cells that hold so many rows of the weights. Zeros fill rounded ones to whole tiles (amx.h).
constexpr Index cell_rows(Type type, Index depth) {
    return weights_in_cell(type) == 1 ? depth : round_up(ceil_div(depth, weights_in_cell(type)), kTileSide);
}

/// The same with the scales and sums.
constexpr Index panel_rows(Type type, Index depth) {
    return cell_rows(type, depth) + (type == Type::Byte ? 2 * ceil_div(depth, kSlabDepth) : 0);
}

/// What some rows of the left factor have beside one slab.
struct Strip {
    // A little wider than the slab, so that the rows fall on different sets of the cache.
    static constexpr Index kStride = kSlabDepth + 16;

    alignas(64) float values[kAmxStripRows][kStride];  ///< rounded rows lie here, as cells
    std::array<const float*, kAmxStripRows> rows;      ///< in `values`, or where they lie if they need no change
    std::array<float, kAmxStripRows> least, step;      ///< a Byte b stands for least + step b
    Index nrow, depth;
    Index ahead;  ///< the floats from a row to where the next strip is likely to have its own
};

struct PanelKernels {
    /// Stores `depth` contiguous rows of `kPanelWidth` floats, which zeros follow to a whole tile. Tells whether the
    /// numbers are as they should be: Char and Half may not change any.
    bool (*pack)(const View& slab, const float* weights, Index depth);
    /// Copies a slab that is not rounded as floats, in the order in which `multiply_widened` reads them.
    void (*widen)(float* to, const View& slab);
    /// Rounds a strip for slabs of BFloat16 or Byte.
    void (*round)(Strip& strip, Type type);
    /// Writes or adds the product to `out`, which may have fewer columns than the slab. The strip has at most
    /// `kStripRows` rows, or `kAmxStripRows` if it is rounded on AMX, which needs an `AmxScope`.
    void (*multiply)(const View& out, const Strip& strip, const View& slab, bool adds);
    /// It also fetches some of the next strip: other rows in each `turn` that this one takes.
    void (*multiply_widened)(const View& out, const Strip& strip, const float* slab, bool adds, Index turn);
};

const PanelKernels& panel_kernels();

/// Whether this processor gains from slabs of BFloat16, or of Byte.
bool has_dot_products(Type type);

}  // namespace nerv::host
