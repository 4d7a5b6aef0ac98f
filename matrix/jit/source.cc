#include "jit/source.h"

#include <bit>
#include <utility>

#include "core/error.h"
#include "jit/arguments.h"

namespace nerv::jit {
namespace {

using kernels::Chain;
using kernels::Instruction;

constexpr Index kUsualThreads = 256;
constexpr Index kWarp = 32;
constexpr Index kMostNarrowTiles = 128;
constexpr int kRowUnit = Chain::kRowUnit;

const char* formula_of(ElementwiseOp op) {
#define NERV_NAME(name, Formula, ...) #Formula,
    constexpr const char* kNames[] = {NERV_ELEMENTWISE(NERV_NAME)};
#undef NERV_NAME
    return kNames[static_cast<int>(op)];
}

const char* spelled(Type type) {
    if (type == Type::BFloat16) return "BFloat16";
    return type == Type::Double ? "double" : "float";
}

// Value k is the variable vk: an array with an element for each of the thread's columns, or one number.
class Writer {
public:
    Writer(const Chain& chain, bool multiplies) : chain_(chain), product_(multiplies ? chain.product : std::nullopt) {
        for (int k = 0; std::cmp_less(k, chain.instructions.size()); ++k) write(k, chain.instructions[k]);
    }

    std::string kernel(bool is_aligned) const {
        const Geometry geometry(chain_);
        const int pack = product_ ? kRowUnit : geometry.pack;
        const bool is_whole = pack == 1 || (is_aligned && chain_.ncol % kRowUnit == 0);
        return text("#include \"jit/", product_ ? "product" : "prelude", ".cuh\"\n", "using namespace nerv::cuda;\n",
                    "using C = ", spelled(chain_.type), ";\n", "constexpr int kSize = ", pack, ";\n",
                    "constexpr bool kWhole = ", is_whole, ";\n",
                    "#define EACH _Pragma(\"unroll\") for (int e = 0; e < kSize; ++e)\n\n",
                    "extern \"C\" __global__ void ", product_ ? product_opening(*product_) : opening(geometry),
                    once_.text(), "for (; thread.has_rows(); thread.move_on()) {\n", each_row_.text(), "}\n", last_,
                    "}\n");
    }

private:
    // The loads come first and together, so that all are under way before any is waited for.
    struct Section {
        std::string before, whole_loads, partial_loads, after;

        std::string text() const {
            if (whole_loads.empty()) return before + after;
            return before + "if (thread.is_whole) {\n" + whole_loads + "} else {\n" + partial_loads + "}\n" + after;
        }
    };

    std::string opening(const Geometry& geometry) const {
        const Index threads = geometry.across > kUsualThreads ? std::bit_ceil(geometry.across) : kUsualThreads;
        return text("__launch_bounds__(", threads, ") ", kKernelName,
                    "(const __grid_constant__ nerv::jit::Arguments arguments) {\n", "Thread<C, kSize, kWhole, ",
                    chain_.count(Instruction::reduce_rows) > 0 ? geometry.across : 0, "> thread(arguments);\n");
    }

    static std::string product_opening(const kernels::ChainedProduct& product) {
        return text("NERV_PANEL ", kKernelName, "(const __grid_constant__ nerv::jit::Arguments arguments, ",
                    "const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b) {\n",
                    "PanelThread<kWhole, ", round_up(product.depth, Panel::kStageDepth), "> thread(arguments);\n",
                    "if (thread.is_multiplier()) return thread.multiply<", product.transpose_b, ">(a, b);\n");
    }

    std::string element(int k) const { return text('v', k, chain_.instructions[k].by_col ? "[e]" : ""); }

    void define(int k, const std::string& value) {
        const Instruction& step = chain_.instructions[k];
        (step.by_row ? each_row_ : once_).after += step.by_col
                                                       ? text("C v", k, "[kSize]; EACH v", k, "[e] = ", value, ";\n")
                                                       : text("const C v", k, " = ", value, ";\n");
    }

    void load(int k, const Instruction& step, const std::string& row) {
        Section& section = step.by_row ? each_row_ : once_;
        section.before += text("const nerv::Index row", k, " = ", row, ";\n");
        const std::string place = text(step.slot, ", row", k, ");\n");
        if (!step.by_col) {
            section.before += text("const C v", k, " = thread.load_one<", spelled(step.type), ">(", place);
            return;
        }
        section.before += text("Pack<", spelled(step.type), ", kSize> pack", k, ";\n");
        section.whole_loads += text("thread.load<true>(pack", k, ", ", place);
        section.partial_loads += text("thread.load<false>(pack", k, ", ", place);
        define(k, text("static_cast<C>(pack", k, ".widened(e))"));
    }

    void receive(int k, const kernels::ChainedProduct& product) {
        each_row_.after += text("const auto pack", k, " = thread.receive();\n");
        if (product.is_kept) each_row_.after += text("thread.store_pack(", product.slot, ", pack", k, ");\n");
        define(k, text("pack", k, ".widened(e)"));
    }

    std::string formula(const Instruction& step) const {
        std::string call = text(formula_of(step.op), "::apply<C>(");
        for (const int argument : step.arguments) call += element(argument) + ", ";
        for (int k = 0; k < info_of(step.op).parameters; ++k) call += text(std::hexfloat, step.parameters[k], ", ");
        return call.replace(call.size() - 2, 2, ")");
    }

    static std::string reduction(const Instruction& step) {
        const char* infinity = "static_cast<C>(__int_as_float(0x7F800000))";
        const int k = step.arguments[0];
        if (step.reduction == Reduction::min) return text("thread.reduce_row<Smaller>(v", k, ", ", infinity, ")");
        if (step.reduction == Reduction::max) return text("thread.reduce_row<Larger>(v", k, ", -", infinity, ")");
        return text("thread.reduce_row<Add>(v", k, ", 0)", step.is_mean ? " / static_cast<C>(arguments.ncol)" : "");
    }

    void write(int k, const Instruction& step) {
        switch (step.kind) {
            case Instruction::load:
                if (product_ && step.slot == product_->slot) return receive(k, *product_);
                return load(k, step, step.by_row ? "thread.own_row()" : "0");
            case Instruction::take:
                return load(k, step, text("thread.taken_row(", step.slot, ", ", step.rows_slot, ")"));
            case Instruction::constant: return define(k, text("static_cast<C>(arguments.constants[", step.slot, "])"));
            case Instruction::map: return define(k, formula(step));
            case Instruction::reduce_rows: return define(k, reduction(step));
            case Instruction::dropout:
                once_.after += text("const auto mask", k, " = thread.mask(", step.slot, ");\n");
                each_row_.before +=
                    text("const nerv::Index row", k, " = ",
                         step.lists_rows ? text("thread.listed_row(", step.rows_slot, ")") : "thread.row()", ";\n");
                each_row_.after += text("C v", k, "[kSize]; thread.draw(v", k, ", mask", k, ", row", k, ");\n");
                return;
            case Instruction::store:
                each_row_.after +=
                    text("thread.store<", spelled(step.type), ">(", step.slot, ", v", step.arguments[0], ");\n");
                return;
            case Instruction::store_column_sums:
                once_.after += text("C v", k, "[kSize] = {};\n");
                each_row_.after += text("thread.add_row(v", k, ", v", step.arguments[0], ");\n");
                last_ += text("thread.store_partial_sums(", sums_++, ", v", k, ");\n");
        }
    }

    const Chain& chain_;
    std::optional<kernels::ChainedProduct> product_;
    Section once_, each_row_;
    std::string last_;
    int sums_ = 0;
};

}  // namespace

Geometry::Geometry(const Chain& chain) {
    const bool reduces_rows = chain.count(Instruction::reduce_rows) > 0;
    const bool stores_wide = std::ranges::any_of(chain.instructions, [](const Instruction& step) {
        return step.kind == Instruction::store && step.by_col && step.type != Type::BFloat16;
    });
    // Eight floats take two stores, and each would fill only half of every sector. A row reduction keeps them all the
    // same, since twice the threads would cost it more than that.
    pack = stores_wide && !reduces_rows ? kRowUnit / 2 : kRowUnit;
    if (chain.ncol == 1) pack = 1;
    const Index packs = pack == 1 ? 1 : round_up(chain.ncol, kRowUnit) / pack;
    tiles = reduces_rows ? 1 : ceil_div(packs, kUsualThreads);
    // Narrow blocks have more rows, and so leave fewer partial sums.
    if (!reduces_rows && chain.count(Instruction::store_column_sums) > 0) {
        tiles = std::max(tiles, std::min(ceil_div(packs, kWarp), kMostNarrowTiles));
    }
    across = static_cast<unsigned>(ceil_div(packs, tiles));
    if (reduces_rows) across = across <= kWarp ? std::bit_ceil(across) : static_cast<unsigned>(round_up(across, kWarp));
    down = std::max(1U, static_cast<unsigned>(kUsualThreads) / across);
}

std::string source_of(const Chain& chain, Variant variant) {
    return Writer(chain, variant.multiplies).kernel(variant.is_aligned);
}

}  // namespace nerv::jit
