// What a chain's kernel is launched with. NVRTC compiles this too.
#pragma once

#include "kernels/draw.h"

namespace nerv::jit {

struct Operand {
    void* data;
    Index stride;
    Index extent;  ///< the columns of an output, or the rows of what is taken from
};

struct Arguments {
    Index nrow, ncol;
    const std::int32_t* live_rows;
    void* partial_sums;  ///< for each column sum, a row of `ncol` from each row of blocks
    bool is_aligned;     ///< every row of every operand with columns starts on 16 bytes
    Operand operands[32];
    double constants[32];
    kernels::Dropout masks[4];
};

/// The geometry of a chain that works out its product. A block keeps some columns of the second factor in shared
/// memory, and takes groups of rows of the first through them.
struct Panel {
    static constexpr int kCols = 128, kGroupRows = 32;
    static constexpr int kSlab = 64;  ///< of the depth, which one copy fetches
    static constexpr int kStageDepth = 2 * kSlab, kMaxDepth = 4 * kStageDepth;
    static constexpr int kCluster = 2;  ///< blocks side by side, which share the fetch of the rows
    /// The threads of a block: one for each pack of a group, and below them a warpgroup that multiplies.
    static constexpr int kAcross = kCols / 8, kDown = kGroupRows + 128 / kAcross;
    static constexpr int kSharedBytes = 227 * 1024;
};

}  // namespace nerv::jit
