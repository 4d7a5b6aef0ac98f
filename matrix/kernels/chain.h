// A chain: elementwise ops over one matrix shape, with the reductions beside them, run as one kernel. The host takes it
// through tiles that stay in the cache, and for the GPU it becomes CUDA source (jit/).
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/device.h"
#include "kernels/draw.h"
#include "kernels/elementwise.h"
#include "kernels/reduce.h"

namespace nerv::kernels {

/// Gives one value, or stores one. A value has all the chain's rows or one, and all its columns or one.
struct Instruction {
    enum Kind : std::uint8_t {
        load,               ///< operand `slot`
        take,               ///< the rows of operand `slot` that operand `rows_slot` lists, or zeros for -1
        constant,           ///< constant `slot`
        dropout,            ///< the factors of mask `slot`, perhaps for the rows that `rows_slot` lists
        map,                ///< `op` of the arguments
        reduce_rows,        ///< the argument's `reduction` along each row
        store,              ///< the argument, to operand `slot`
        store_column_sums,  ///< likewise, summed over the rows
    };

    Kind kind;
    bool by_row = false, by_col = false;  ///< whether the value differs from row to row, and from column to column
    std::vector<int> arguments;           ///< earlier instructions
    int slot = 0, rows_slot = 0;
    bool lists_rows = false;  ///< it has a `rows_slot`
    Type type = Type::Float;  ///< of the operand: Float, Double or BFloat16
    ElementwiseOp op = ElementwiseOp::assign;
    double parameters[Elementwise::kMaxParameters] = {};
    Reduction reduction = Reduction::sum;  ///< sum, min or max
    bool is_mean = false;
};

/// A product of BFloat16 factors that gives an operand which a chain loads. A back end that works it out within the
/// chain spares it the way through memory.
struct ChainedProduct {
    int slot, a_slot, b_slot;
    Index depth;
    bool transpose_b;
    bool is_kept;  ///< the operand must hold the product afterwards
};

struct Chain {
    static constexpr int kMaxOperands = 32;
    static constexpr int kMaxConstants = 32;
    static constexpr int kMaxMasks = 4;
    /// What the width of a padded output is a multiple of.
    static constexpr int kRowUnit = 8;
    /// The GPU reduces a row in the registers of one block.
    static constexpr Index kMaxReducedWidth = 8192;

    Type type;  ///< that it computes in: Float or Double
    Index ncol;
    std::vector<Instruction> instructions;
    std::vector<double> constants;
    std::optional<ChainedProduct> product;
    /// What the back end has made of it.
    mutable std::shared_ptr<void> compiled;

    Index count(Instruction::Kind kind) const { return std::ranges::count(instructions, kind, &Instruction::kind); }
};

/// Starts whatever a back end must do before it can run a chain, so that many chains can be compiled side by side.
struct PrepareChain {
    const Chain& chain;
};

/// No output overlaps another operand. One that is wider than the chain gets zeros in its last columns, up to the next
/// multiple of `kRowUnit`.
struct RunChain {
    const Chain& chain;
    Index nrow;
    /// If given: how many rows count. The others add to no sum, and are stored as zeros.
    const std::int32_t* live_rows;
    std::span<const View> operands;
    std::span<const Dropout> masks;
    bool multiplies;  ///< its product has yet to be worked out, from factors whose rows start on 16 bytes
};

/// Asks whether the device can run chains.
struct CanRunChains {
    bool* answer;
};

/// Asks whether it can work out a product of these sizes within a chain.
struct CanChainProduct {
    Index depth, ncol;
    bool* answer;
};

}  // namespace nerv::kernels
