#pragma once

#include <span>

#include "core/matrix.h"
#include "kernels/chain.h"

namespace nerv::ops {

/// Appends an instruction, once it is known to fit those before it.
void append(kernels::Chain& chain, kernels::Instruction instruction);

/// Gives a product to a chain that has all its instructions.
void chain_product(kernels::Chain& chain, kernels::ChainedProduct product);

bool can_chain_product(Device device, Index depth, Index ncol);

/// `starts` are those of a packed batch whose last rows are padding, or null.
void run_chain(const kernels::Chain& chain, Index nrow, const Matrix* starts, std::span<const Matrix> operands,
               std::span<const kernels::Dropout> masks);

}  // namespace nerv::ops
