// Takes a chain through one small tile after another, with the kernels of the single ops. Only its operands cross
// memory.
#include "kernels/chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernel.h"
#include "core/matrix.h"
#include "host/copy.h"
#include "host/dropout.h"

namespace nerv::host {
namespace {

using kernels::Chain;
using kernels::Instruction;
using kernels::RunChain;

constexpr Index kTileSize = Chain::kMaxReducedWidth;
// Room for the last draw of a mask to run over.
constexpr Index kBufferSize = kTileSize + 64;

// Which buffer each value lies in, and which operand can hold it instead.
struct Allocation {
    std::vector<int> buffer_of, output_of;
    int buffers = 0;

    explicit Allocation(const Chain& chain)
        : buffer_of(chain.instructions.size()), output_of(chain.instructions.size(), -1) {
        const auto count = static_cast<int>(chain.instructions.size());
        std::vector<int> last_use(count);
        for (int k = 0; k < count; ++k) {
            const Instruction& step = chain.instructions[k];
            for (const int argument : step.arguments) last_use[argument] = k;
            if (step.kind == Instruction::store && step.type == chain.type) output_of[step.arguments[0]] = step.slot;
        }
        std::vector<int> spare;
        for (int k = 0; k < count; ++k) {
            if (spare.empty()) spare.push_back(buffers++);
            buffer_of[k] = spare.back();
            spare.pop_back();
            if (last_use[k] == 0) spare.push_back(buffer_of[k]);
            for (const int argument : chain.instructions[k].arguments) {
                if (std::exchange(last_use[argument], last_use[argument] == k ? -1 : last_use[argument]) == k)
                    spare.push_back(buffer_of[argument]);
            }
        }
    }
};

void clear(const View& view) {
    for (Index i = 0; i < view.nrow; ++i) std::memset(view.address(i, 0), 0, view.ncol * size_of(view.type));
}

template <class C>
class Interpreter {
public:
    /// `sums` has a row of doubles for each column sum.
    Interpreter(const RunChain& kernel, View sums)
        : kernel_(kernel),
          allocation_(*static_cast<const Allocation*>(kernel.chain.compiled.get())),
          sums_(sums),
          values_(kernel.chain.instructions.size()) {
        thread_local std::vector<C> memory;
        memory.resize(std::max<std::size_t>(memory.size(), allocation_.buffers * kBufferSize));
        buffers_ = memory.data();
    }

    void run(Tile tile) {
        tile_ = tile;
        sums_found_ = 0;
        for (std::size_t k = 0; k < values_.size(); ++k) values_[k] = perform(k);
    }

private:
    Tile part_for(const Instruction& step) const {
        return {step.by_row ? tile_.row : 0, step.by_col ? tile_.col : 0, step.by_row ? tile_.nrow : 1,
                step.by_col ? tile_.ncol : 1};
    }

    View perform(std::size_t k) {
        const Instruction& step = kernel_.chain.instructions[k];
        const Tile part = part_for(step);
        // Tiles that lie side by side would each write a column, from different threads.
        const int output = step.by_col ? allocation_.output_of[k] : -1;
        const View out = output >= 0 ? part_of(kernel_.operands[output], part)
                                     : view_of(buffers_ + allocation_.buffer_of[k] * kBufferSize, part.nrow, part.ncol);
        const View first = step.arguments.empty() ? View{} : values_[step.arguments[0]];
        switch (step.kind) {
            case Instruction::load: return load(out, part_of(kernel_.operands[step.slot], part));
            case Instruction::take: take(out, step, part); break;
            case Instruction::constant: *out.row<C>(0) = static_cast<C>(kernel_.chain.constants[step.slot]); break;
            case Instruction::dropout: draw(out, step); break;
            case Instruction::map: map(out, step); break;
            case Instruction::reduce_rows:
                launch(kHost, kernels::Reduce{step.reduction,
                                              Over::rows,
                                              first,
                                              out,
                                              {},
                                              step.is_mean ? static_cast<double>(first.ncol) : 1});
                break;
            case Instruction::store:
                if (const View to = part_of(kernel_.operands[step.slot], part);
                    to.data != first.data && (step.by_col || tile_.col == 0))
                    copy_block(to, first);
                break;
            case Instruction::store_column_sums:
                launch(kHost, kernels::Reduce{Reduction::sum,
                                              Over::cols,
                                              first,
                                              sums_.block(sums_found_++, part.col, 1, part.ncol),
                                              {},
                                              1,
                                              true});
        }
        return out;
    }

    static View load(const View& room, const View& in) {
        if (in.type == room.type) return in;
        copy_block(room, in);
        return room;
    }

    void take(const View& out, const Instruction& step, Tile part) const {
        const View& in = kernel_.operands[step.slot];
        const std::int32_t* rows = kernel_.operands[step.rows_slot].template row<std::int32_t>(part.row);
        for (Index i = 0; i < out.nrow; ++i) {
            const View to = out.block(i, 0, 1, out.ncol);
            rows[i] < 0 || rows[i] >= in.nrow ? clear(to) : copy_block(to, in.block(rows[i], part.col, 1, out.ncol));
        }
    }

    void draw(const View& out, const Instruction& step) const {
        const std::int32_t* rows =
            step.lists_rows ? kernel_.operands[step.rows_slot].template row<std::int32_t>(0) : nullptr;
        draw_mask_tile({out, kernel_.masks[step.slot], rows}, tile_, kernel_.chain.ncol);
    }

    void map(const View& out, const Instruction& step) const {
        // One long row keeps the lanes full when rows are short.
        const bool is_flat = out.contiguous() && std::ranges::all_of(step.arguments, [&](int k) {
                                 const View& in = values_[k];
                                 return in.size() == 1 || (in.size() == out.size() && in.contiguous());
                             });
        kernels::Elementwise kernel{step.op, {is_flat ? out.flat() : out}};
        kernel.outputs[1] = kernel.outputs[0];
        for (std::size_t k = 0; k < step.arguments.size(); ++k) {
            const View& in = values_[step.arguments[k]];
            kernel.sources[k] = {in.data, in.nrow > 1 ? in.stride : 0, (is_flat ? in.size() : in.ncol) > 1 ? 1 : 0};
        }
        std::ranges::copy(step.parameters, kernel.parameters);
        launch(kHost, kernel);
    }

    const RunChain& kernel_;
    const Allocation& allocation_;
    View sums_;
    std::vector<View> values_;
    C* buffers_ = nullptr;
    Tile tile_{};
    Index sums_found_ = 0;
};

void finish_outputs(const RunChain& kernel, Index live, const Matrix& sums, Index tasks) {
    const Index ncol = kernel.chain.ncol;
    for (Index number = 0; const Instruction& step : kernel.chain.instructions) {
        if (step.kind == Instruction::store) {
            const View& out = kernel.operands[step.slot];
            clear(out.block(live, 0, out.nrow - live, out.ncol));
            if (out.ncol > ncol) clear(out.block(0, ncol, live, out.ncol - ncol));
        } else if (step.kind == Instruction::store_column_sums) {
            const View shares{sums.view().address(number++, 0), tasks, ncol, sums.size() / tasks, Type::Double};
            launch(kHost, kernels::Reduce{Reduction::sum, Over::cols, shares, kernel.operands[step.slot]});
        }
    }
}

void run_chain(const RunChain& kernel) {
    const Chain& chain = kernel.chain;
    const Index live = kernel.live_rows == nullptr ? kernel.nrow : std::clamp<Index>(*kernel.live_rows, 0, kernel.nrow);
    Index tasks = threads_for(live * chain.ncol * (1 + chain.count(Instruction::map)));
    const bool keeps_rows = chain.count(Instruction::reduce_rows) > 0;
    if (keeps_rows) tasks = std::clamp<Index>(live, 1, tasks);
    const Index sum_count = chain.count(Instruction::store_column_sums);
    const Matrix sums(kHost, Type::Double, tasks * sum_count, chain.ncol);
    const View all_sums = sums.view();

    run_tasks(tasks, [&](Index k) {
        const Index first = live * k / tasks;
        const Tile share = keeps_rows ? Tile{first, 0, live * (k + 1) / tasks - first, chain.ncol}
                                      : share_of(live, chain.ncol, k, tasks);
        const auto run = [&]<class C>() {
            Interpreter<C> interpreter(kernel, all_sums.block(k * sum_count, 0, sum_count, chain.ncol));
            for_small_tiles(share, kTileSize, [&](Tile tile) { interpreter.run(tile); });
        };
        chain.type == Type::Double ? run.template operator()<double>() : run.template operator()<float>();
    });
    finish_outputs(kernel, live, sums, tasks);
}

void prepare_chain(const kernels::PrepareChain& kernel) {
    kernel.chain.compiled = std::make_shared<Allocation>(kernel.chain);
}

void can_run_chains(const kernels::CanRunChains& kernel) { *kernel.answer = true; }

void can_chain_product(const kernels::CanChainProduct& kernel) { *kernel.answer = false; }

const HostKernels kRegistered(run_chain, prepare_chain, can_run_chains, can_chain_product);

}  // namespace
}  // namespace nerv::host
