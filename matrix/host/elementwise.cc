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
HWY_NOINLINE void map_rows(const kernels::Elementwise& kernel) {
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

        for (Index j = 0; j < ncol; j += lanes(d)) {
            V values[kArguments];
#pragma GCC unroll 8
            for (int k = 0; k < kArguments; ++k) values[k] = in[k] ? load_up_to(d, in[k] + j, ncol - j) : fixed[k];
            evaluate<Formula>(values, std::make_index_sequence<kArguments>());
#pragma GCC unroll 8
            for (int k = 0; k < kOutputs; ++k) store_up_to(values[k], d, out[k] + j, ncol - j);
        }
    }
}

template <class Formula, ElementwiseOp kOp>
void map_by_type(const kernels::Elementwise& kernel) {
    const Type type = kernel.outputs[0].type;
    if (type == Type::Float) return map_rows<Formula, kOp, float>(kernel);
    if (type == Type::Double) return map_rows<Formula, kOp, double>(kernel);
    if constexpr (info_of(kOp).types == ElementwiseInfo::all) map_rows<Formula, kOp, std::int64_t>(kernel);
}

// Takes Float, Double and Long only.
void map_computable(const kernels::Elementwise& kernel) {
    switch (kernel.op) {
#define NERV_CASE(name, Formula, ...) \
    case ElementwiseOp::name: return map_by_type<Formula, ElementwiseOp::name>(kernel);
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
    NERV_DISPATCH(map_computable)(staged);
    for (int k = 0; k < info_of(kernel.op).outputs(); ++k) copy_block(kernel.outputs[k], staged.outputs[k]);
}

void elementwise(const Elementwise& kernel) {
    const View& out = kernel.outputs[0];
    with_compute(out.type, [&]<class C>() {
        parallel_tiles(out.nrow, out.ncol, out.size(), [&](Tile share) {
            if (out.type == type_of<C>()) return NERV_DISPATCH(map_computable)(narrowed_to(kernel, share));
            for_small_tiles(share, kStageSize, [&](Tile tile) { map_staged<C>(narrowed_to(kernel, tile)); });
        });
    });
}

const HostKernels kRegistered(elementwise);

}  // namespace
}  // namespace nerv::host
#endif
