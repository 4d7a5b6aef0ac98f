#include "ops/chain.h"

#include <algorithm>
#include <utility>

#include "core/kernel.h"
#include "ops/checks.h"
#include "ops/packed.h"
#include "ops/product.h"

namespace nerv::ops {
namespace {

using kernels::Chain;
using kernels::Instruction;

bool stores(const Instruction& step) {
    return step.kind == Instruction::store || step.kind == Instruction::store_column_sums;
}

bool has_operand(const Instruction& step) {
    return stores(step) || step.kind == Instruction::load || step.kind == Instruction::take;
}

int arguments_of(const Instruction& step) {
    if (step.kind == Instruction::map) return info_of(step.op).operands;
    return stores(step) || step.kind == Instruction::reduce_rows ? 1 : 0;
}

bool has_fitting_shape(const Chain& chain, const Instruction& step) {
    const auto argument = [&](int place) -> const Instruction& { return chain.instructions[place]; };
    const auto is_full = [](const Instruction& value) { return value.by_row && value.by_col; };
    switch (step.kind) {
        case Instruction::load: return true;
        case Instruction::constant: return !step.by_row && !step.by_col;
        case Instruction::take:
        case Instruction::dropout: return step.by_row && (step.by_col || step.kind == Instruction::take);
        case Instruction::map:
            return step.by_row && info_of(step.op).outputs() == 1 &&
                   std::ranges::all_of(step.arguments, [&](int k) { return step.by_col || !argument(k).by_col; });
        case Instruction::reduce_rows:
            return step.by_row && !step.by_col && is_full(argument(step.arguments[0])) &&
                   chain.ncol <= Chain::kMaxReducedWidth;
        case Instruction::store:
            return step.by_row && argument(step.arguments[0]).by_row &&
                   step.by_col == argument(step.arguments[0]).by_col;
        default: return !step.by_row && step.by_col && is_full(argument(step.arguments[0])) && step.type == chain.type;
    }
}

void require_operand(const Chain& chain, const Instruction& step, Index nrow, std::span<const Matrix> operands) {
    if (std::cmp_greater_equal(step.slot, operands.size())) fail("an operand is missing");
    const Matrix& m = operands[step.slot];
    const Index ncol = step.by_col ? chain.ncol : 1;
    const bool has_rows = step.kind == Instruction::take || m.nrow() == (step.by_row ? nrow : 1);
    const bool is_padded = step.kind == Instruction::store && ncol > 1 && m.ncol() == round_up(ncol, Chain::kRowUnit);
    require_same_device(operands[0], m);
    if (m.type() != step.type || !has_rows || (m.ncol() != ncol && !is_padded)) {
        fail(m, " does not fit a chain of ", nrow, "x", chain.ncol);
    }
}

// Works the product out now, unless the chain's kernel can. Returns whether that is left to it.
bool leaves_product(const kernels::ChainedProduct& product, std::span<const Matrix> operands) {
    if (std::cmp_greater_equal(std::max(product.a_slot, product.b_slot), operands.size())) fail("a factor is missing");
    const Matrix& c = operands[product.slot];
    const Factor a{operands[product.a_slot], false};
    const Factor b{operands[product.b_slot], product.transpose_b};
    const auto fits = [&](const Factor& factor, Index nrow, Index ncol) {
        return factor.nrow() == nrow && factor.ncol() == ncol && factor.matrix.type() == c.type() &&
               factor.matrix.device() == c.device() && factor.matrix.view().alignment() >= 16;
    };
    const bool is_left = c.nrow() > 0 && fits(a, c.nrow(), product.depth) && fits(b, product.depth, c.ncol()) &&
                         can_chain_product(c.device(), product.depth, c.ncol());
    if (!is_left) multiply(c, a, b);
    return is_left;
}

}  // namespace

void append(Chain& chain, Instruction instruction) {
    const auto is_earlier = [&](int k) {
        return k >= 0 && std::cmp_less(k, chain.instructions.size()) && !stores(chain.instructions[k]);
    };
    const int limit = instruction.kind == Instruction::dropout ? Chain::kMaxMasks : Chain::kMaxOperands;
    const bool fits = std::cmp_equal(instruction.arguments.size(), arguments_of(instruction)) &&
                      std::ranges::all_of(instruction.arguments, is_earlier) && has_fitting_shape(chain, instruction) &&
                      std::min(instruction.slot, instruction.rows_slot) >= 0 && instruction.slot < limit &&
                      chain.constants.size() <= Chain::kMaxConstants;
    const Type type = instruction.type;
    if (!fits || (type != Type::Float && type != Type::Double && type != Type::BFloat16)) {
        fail("instruction ", chain.instructions.size() + 1, " does not fit its chain");
    }
    chain.instructions.push_back(std::move(instruction));
}

void chain_product(Chain& chain, kernels::ChainedProduct product) {
    const auto loads_it = [&](const Instruction& step) {
        return step.kind == Instruction::load && step.slot == product.slot && step.by_row && step.by_col &&
               step.type == Type::BFloat16;
    };
    const auto uses_it = [&](const Instruction& step) { return has_operand(step) && step.slot == product.slot; };
    const bool fits = chain.type == Type::Float && chain.count(Instruction::reduce_rows) == 0 &&
                      std::ranges::any_of(chain.instructions, loads_it) &&
                      std::ranges::count_if(chain.instructions, uses_it) == 1;
    if (!fits || std::min(product.a_slot, product.b_slot) < 0) fail("the product does not fit its chain");
    chain.product = product;
}

bool can_chain_product(Device device, Index depth, Index ncol) {
    bool answer = false;
    launch(device, kernels::CanChainProduct{depth, ncol, &answer});
    return answer;
}

void run_chain(const Chain& chain, Index nrow, const Matrix* starts, std::span<const Matrix> operands,
               std::span<const kernels::Dropout> masks) {
    if (operands.empty() || operands.size() > Chain::kMaxOperands || masks.size() > Chain::kMaxMasks || nrow < 0) {
        fail("a chain cannot take ", operands.size(), " operands and ", masks.size(), " masks");
    }
    for (const Instruction& step : chain.instructions) {
        if (has_operand(step)) require_operand(chain, step, nrow, operands);
        if (step.lists_rows || step.kind == Instruction::take) {
            if (std::cmp_greater_equal(step.rows_slot, operands.size())) fail("the list of rows is missing");
            int_column(operands[step.rows_slot], nrow, operands[0]);
        }
        if (step.kind == Instruction::dropout && std::cmp_greater_equal(step.slot, masks.size()))
            fail("a mask is missing");
    }
    View views[Chain::kMaxOperands];
    std::ranges::transform(operands, views, &Matrix::view);
    const Index count = starts == nullptr ? 0 : std::max<Index>(starts->nrow(), 1);
    const std::int32_t* live = count == 0 ? nullptr : int_column(*starts, count, operands[0]) + count - 1;
    const bool multiplies = chain.product && leaves_product(*chain.product, operands);
    launch(operands[0].device(), kernels::RunChain{chain, nrow, live, {views, operands.size()}, masks, multiplies});
}

}  // namespace nerv::ops
