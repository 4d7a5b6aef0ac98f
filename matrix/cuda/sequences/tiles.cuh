// Which frames a block of a convolution takes.
#pragma once

#include "cuda/launch.cuh"
#include "kernels/convolution.h"

namespace nerv::cuda {

/// A whole warp must ask.
__device__ __forceinline__ kernels::DepthwiseTiles::Tile find_tile(kernels::DepthwiseTiles tiles, Index number) {
    const auto find = [&] {
        const auto count = static_cast<int>(tiles.windows.count);
        return tiles.tile(number, last_utterance(count, [&](int b) { return tiles.begins_by(b, number); }));
    };
    if (tiles.window.dilation != 1) return find();
    // A constant spares the divisions, which would take as long as the products.
    tiles.window.dilation = 1;
    return find();
}

}  // namespace nerv::cuda
