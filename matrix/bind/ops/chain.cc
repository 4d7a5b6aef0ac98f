#include "ops/chain.h"

#include "bind/options.h"
#include "bind/registry.h"
#include "core/kernel.h"
#include "jit/compiler.h"
#include "jit/source.h"
#include "ops/dropout.h"

namespace nerv::bind {
namespace {

using kernels::Chain;
using kernels::Instruction;

struct BoundChain {
    struct Mask {
        double rate;
        Index first_row;
    };

    Chain chain;
    bool on_host;
    std::vector<Mask> masks;
};

template <class Choices, class Name>
auto named(const std::string& name, const Choices& choices, Name name_of_choice) {
    for (const auto& choice : choices) {
        if (name == name_of_choice(choice)) return choice;
    }
    fail("a chain knows no ", name);
}

// Lua counts slots and instructions from 1.
int place(Index number) { return static_cast<int>(std::clamp<Index>(number, 0, 1 << 20)) - 1; }

Instruction instruction_on_top(lua_State* state, BoundChain& bound) {
    static constexpr std::pair<const char*, Instruction::Kind> kKinds[] = {
        {"load", Instruction::load},         {"take", Instruction::take},
        {"constant", Instruction::constant}, {"dropout", Instruction::dropout},
        {"map", Instruction::map},           {"reduce_rows", Instruction::reduce_rows},
        {"store", Instruction::store},       {"store_column_sums", Instruction::store_column_sums}};
    static constexpr std::pair<const char*, Reduction> kReductions[] = {
        {"sum", Reduction::sum}, {"mean", Reduction::sum}, {"min", Reduction::min}, {"max", Reduction::max}};
    const auto first = [](const auto& pair) { return pair.first; };

    const Call stack(state);
    const Options given(stack, stack.count(),
                        {"kind", "by_row", "by_col", "arguments", "slot", "rows_slot", "type", "op", "parameters",
                         "reduction", "value", "rate", "first_row"});
    const std::string reduction = given.string("reduction").value_or("sum");
    Instruction step{
        .kind = named(given.string("kind").value_or(""), kKinds, first).second,
        .by_row = given.flag("by_row").value_or(false),
        .by_col = given.flag("by_col").value_or(false),
        .slot = place(given.integer("slot").value_or(1)),
        .rows_slot = place(given.integer("rows_slot").value_or(1)),
        .lists_rows = given.integer("rows_slot").has_value(),
        .type = named(given.string("type").value_or("Float"), kTypes, name_of),
        .op = named(given.string("op").value_or("assign"), kElementwiseOps, [](const auto& op) { return op.name; }).op,
        .reduction = named(reduction, kReductions, first).second,
        .is_mean = reduction == "mean"};
    for (const Index argument : given.integers("arguments").value_or(std::vector<Index>()))
        step.arguments.push_back(place(argument));
    const std::vector<Index> parameters = given.integers("parameters").value_or(std::vector<Index>());
    std::copy_n(parameters.begin(), std::min(parameters.size(), std::size(step.parameters)), step.parameters);
    if (step.kind == Instruction::constant) {
        step.slot = static_cast<int>(bound.chain.constants.size());
        bound.chain.constants.push_back(given.number("value").value_or(0));
    } else if (step.kind == Instruction::dropout) {
        step.slot = static_cast<int>(bound.masks.size());
        bound.masks.push_back({given.number("rate").value_or(0), given.integer("first_row").value_or(0)});
    }
    return step;
}

kernels::ChainedProduct product_at(const Call& call, int at) {
    const Options given(call, at, {"slot", "a_slot", "b_slot", "depth", "transpose_b", "is_kept"});
    return {.slot = place(given.integer("slot").value_or(0)),
            .a_slot = place(given.integer("a_slot").value_or(0)),
            .b_slot = place(given.integer("b_slot").value_or(0)),
            .depth = given.integer("depth").value_or(0),
            .transpose_b = given.flag("transpose_b").value_or(false),
            .is_kept = given.flag("is_kept").value_or(false)};
}

// new(Class, ncol, instructions [, product])
int make(Call& call) {
    constexpr Index kMaxWidth = Index{1} << 25;
    const MatrixClass kind = call.matrix_class(1, "the class");
    const Index ncol = call.integer(2, "the width");
    if ((kind.type != Type::Float && kind.type != Type::Double) || ncol < 1 || ncol > kMaxWidth) {
        fail("a chain computes in Float or Double, on 1 to ", kMaxWidth, " columns");
    }
    auto bound = std::make_shared<BoundChain>(BoundChain{{kind.type, ncol}, kind.on_host});
    const int length = call.list_length(3, "the instructions");
    for (int k = 1; k <= length; ++k) {
        lua_rawgeti(call.L, 3, k);
        ops::append(bound->chain, instruction_on_top(call.L, *bound));
        lua_pop(call.L, 1);
    }
    if (!call.is_absent(4)) ops::chain_product(bound->chain, product_at(call, 4));
    launch(kind.device(), kernels::PrepareChain{bound->chain});
    return call.push_object("chain", std::move(bound));
}

const BoundChain& chain_of(const Call& call) { return *call.object<BoundChain>(1, "the receiver", "a chain"); }

// chain(chain, nrow, starts or nil, ...), with the matrices in the order of their slots, and then a draw for each mask.
int run(Call& call) {
    const BoundChain& bound = chain_of(call);
    const int first_draw = call.count() + 1 - static_cast<int>(bound.masks.size());
    std::vector<Matrix> operands;
    for (int at = 4; at < first_draw; ++at) operands.push_back(call.matrix(at, "an operand"));
    if (operands.empty() || operands[0].device().is_host() != bound.on_host) fail("it needs operands on its device");
    std::vector<kernels::Dropout> masks;
    masks.reserve(bound.masks.size());
    for (int at = first_draw; const auto [rate, first_row] : bound.masks) {
        masks.push_back(ops::dropout(*call.object<kernels::Draw>(at++, "a draw", "one"), rate, first_row));
    }
    ops::run_chain(bound.chain, call.integer(2, "the height"),
                   call.is_absent(3) ? nullptr : &call.matrix(3, "the starts"), operands, masks);
    return 0;
}

int can_run(Call& call) {
    bool answer = false;
    launch(call.matrix_class(1, "the class").device(), kernels::CanRunChains{&answer});
    return call.push(answer);
}

// can_multiply(Class, depth, ncol)
int can_multiply(Call& call) {
    const Device device = call.matrix_class(1, "the class").device();
    return call.push(ops::can_chain_product(device, call.integer(2, "the depth"), call.integer(3, "the width")));
}

std::string source(const Call& call) {
    const Chain& chain = chain_of(call).chain;
    return jit::source_of(chain, {.multiplies = chain.product.has_value()});
}

int architecture(const Call& call, int at) {
    return static_cast<int>(std::clamp<Index>(call.integer(at, "the architecture"), 0, 1000));
}

// compile(chain, architecture): the machine code that a GPU would run.
int compile(Call& call) { return call.push(jit::compile(source(call), architecture(call, 2))); }

const Bindings kRegistered([] {
    define("chain", {{"new", make},
                     {"chain", run},
                     {"can_run", can_run},
                     {"can_multiply", can_multiply},
                     {"can_compile", [](Call& call) { return call.push(jit::can_compile(architecture(call, 1))); }},
                     {"source", [](Call& call) { return call.push(source(call)); }},
                     {"compile", compile}});
});

}  // namespace
}  // namespace nerv::bind
