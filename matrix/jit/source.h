// The CUDA source of a chain. Sizes and constants are arguments, so one kernel serves many shapes.
#pragma once

#include <string>

#include "kernels/chain.h"

namespace nerv::jit {

inline constexpr char kKernelName[] = "chain";

/// How the threads of a chain's blocks are dealt over its columns and rows.
struct Geometry {
    int pack;               ///< the columns of one thread
    unsigned across, down;  ///< the threads of a block
    Index tiles;            ///< the blocks side by side

    explicit Geometry(const kernels::Chain& chain);
};

/// One of a chain's kernels.
struct Variant {
    bool is_aligned = true;   ///< the rows of its operands start on 16 bytes
    bool multiplies = false;  ///< it works out the chain's product, on Hopper, and has the geometry of a Panel
};

std::string source_of(const kernels::Chain& chain, Variant variant);

}  // namespace nerv::jit
