#include "kernels/elementwise.h"

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/elementwise.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

#include "kernels/elementwise_formulas.h"

template <class Formula, ElementwiseOp kOp, class C>
HWY_NOINLINE void map_rows(const kernels::Elementwise& kernel, bool streams) {
    constexpr ElementwiseInfo kInfo = info_of(kOp);
    constexpr int kArguments = kInfo.operands + kInfo.parameters;
    constexpr int kOutputs = kInfo.outputs();
    const hn::ScalableTag<C> d;
    using V = hn::Vec<decltype(d)>;
    const Index ncol = kernel.outputs[0].ncol;

    V fixed[kArguments];
    for (int k = 0; k < kArguments; ++k) {
        const double number = k < kInfo.operands ? kernel.sources[k].number : kernel.parameters[k - kInfo.operands];
        fixed[k] = hn::Set(d, convert<C>(number));
    }
    for (Index i = 0; i < kernel.outputs[0].nrow; ++i) {
        const C* in[kArguments] = {};
        for (int k = 0; k < kInfo.operands; ++k) {
            const kernels::Source& source = kernel.sources[k];
            if (source.data == nullptr) continue;
            const C* row = static_cast<const C*>(source.data) + i * source.row_step;
            if (source.col_step == 0) {
                fixed[k] = hn::Set(d, *row);
            } else {
                in[k] = row;
            }
        }
        C* out[kOutputs];
        for (int k = 0; k < kOutputs; ++k) out[k] = kernel.outputs[k].row<C>(i);

        const C* watched = in[0] != nullptr ? in[0] : out[0];
        Index j = 0;
        const auto compute = [&](V* values, Index count) NERV_INLINE_LAMBDA {
#pragma GCC unroll 8
            for (int k = 0; k < kArguments; ++k) values[k] = in[k] ? load_up_to(d, in[k] + j, count) : fixed[k];
            evaluate<Formula>(values, std::make_index_sequence<kArguments>());
        };
        // A streamed vector must be aligned, so a row may begin with a short one as well as end with one.
        Index part = streams ? -(reinterpret_cast<std::uintptr_t>(out[0]) / sizeof(C)) % lanes(d) : 0;
        for (V values[kArguments]; j < ncol; part = ncol - j) {
            if (part > 0) {
                compute(values, std::min(part, ncol));
                for (int k = 0; k < kOutputs; ++k) store_up_to(values[k], d, out[k] + j, std::min(part, ncol));
            }
            for (j += part; j + lanes(d) <= ncol; j += lanes(d)) {
                prefetch_beyond(watched + j);
                compute(values, lanes(d));
#pragma GCC unroll 2
                for (int k = 0; k < kOutputs; ++k) {
                    streams ? hn::Stream(values[k], d, out[k] + j) : hn::StoreU(values[k], d, out[k] + j);
                }
            }
        }
    }
    if (streams) end_streaming();
}

template <class Formula, ElementwiseOp kOp>
void map_by_type(const kernels::Elementwise& kernel, bool streams) {
    const Type type = kernel.outputs[0].type;
    if (type == Type::Float) return map_rows<Formula, kOp, float>(kernel, streams);
    if (type == Type::Double) return map_rows<Formula, kOp, double>(kernel, streams);
    if constexpr (info_of(kOp).types == ElementwiseInfo::all) map_rows<Formula, kOp, std::int64_t>(kernel, streams);
}

// Takes Float, Double and Long only.
void map_computable(const kernels::Elementwise& kernel, bool streams) {
    switch (kernel.op) {
#define NERV_CASE(name, Formula, ...) \
    case ElementwiseOp::name: return map_by_type<Formula, ElementwiseOp::name>(kernel, streams);
        NERV_ELEMENTWISE(NERV_CASE)
#undef NERV_CASE
    }
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

using kernels::Elementwise;

Elementwise narrowed_to(Elementwise kernel, Tile tile) {
    const Index size = size_of(kernel.outputs[0].type);
    for (View& output : kernel.outputs) output = part_of(output, tile);
    for (kernels::Source& source : kernel.sources) {
        if (source.data == nullptr) continue;
        source.data = static_cast<const std::byte*>(source.data) +
                      (tile.row * source.row_step + tile.col * source.col_step) * size;
    }
    return kernel;
}

// Widens a small tile into buffers, computes there, and rounds the results back.
template <class C>
void map_staged(const Elementwise& kernel) {
    const View& out = kernel.outputs[0];
    alignas(64) C inputs[Elementwise::kMaxOperands][kStageSize];
    alignas(64) C outputs[Elementwise::kMaxOutputs][kStageSize];
    Elementwise staged = kernel;
    for (int k = 0; k < Elementwise::kMaxOperands; ++k) {
        const kernels::Source& source = kernel.sources[k];
        if (source.data == nullptr) continue;
        const Index nrow = source.row_step == 0 ? 1 : out.nrow;
        const Index ncol = source.col_step == 0 ? 1 : out.ncol;
        copy_block(view_of(inputs[k], nrow, ncol),
                   {const_cast<void*>(source.data), nrow, ncol, source.row_step, out.type});
        staged.sources[k] = {inputs[k], source.row_step == 0 ? 0 : ncol, source.col_step};
    }
    for (int k = 0; k < Elementwise::kMaxOutputs; ++k) staged.outputs[k] = view_of(outputs[k], out.nrow, out.ncol);
    NERV_DISPATCH(map_computable)(staged, false);
    for (int k = 0; k < info_of(kernel.op).outputs(); ++k) copy_block(kernel.outputs[k], staged.outputs[k]);
}

void elementwise(const Elementwise& kernel) {
    const View& out = kernel.outputs[0];
    // Short rows would leave many cache lines partly written, and a result that replaces an operand is cached anyway.
    const bool streams = is_worth_streaming(out) && out.ncol >= kStageSize / 4 && info_of(kernel.op).outputs() == 1 &&
                         std::ranges::count(kernel.sources, out.data, &kernels::Source::data) == 0;
    with_compute(out.type, [&]<class C>() {
        parallel_tiles(out.nrow, out.ncol, out.size(), [&](Tile share) {
            if (out.type == type_of<C>()) return NERV_DISPATCH(map_computable)(narrowed_to(kernel, share), streams);
            for_small_tiles(share, kStageSize, [&](Tile tile) { map_staged<C>(narrowed_to(kernel, tile)); });
        });
    });
}

const HostKernels kRegistered(elementwise);

}  // namespace
}  // namespace nerv::host
#endif
