#include "ops/few_rows.h"

#include "core/kernel.h"
#include "kernels/few_rows.h"
#include "ops/packed.h"
#include "ops/shaped.h"

namespace nerv::ops {
namespace {

using kernels::FewRowsAffine;

constexpr Index kMostRows = 128;

View in_runs(const View& view) {
    if (view.alignment() < FewRowsAffine::kRun * size_of(view.type)) fail("the rows of a factor are not aligned");
    return view;
}

}  // namespace

bool suits_few_rows(const Matrix& weights, Index nrow) {
    return !weights.device().is_host() && (weights.type() == Type::Float || weights.type() == Type::BFloat16) &&
           !weights.empty() && weights.ncol() % FewRowsAffine::kRun == 0 && nrow > 0 && nrow <= kMostRows &&
           std::max(weights.nrow(), weights.ncol()) < 1 << 24;
}

void few_rows_affine(const FewRowsOperands& operands) {
    const auto& [out, x, weights, bias, rounded, cache, places, epsilon, normalizes, applies_gelu, adds_to_out] =
        operands;
    if (!suits_few_rows(weights, out.nrow())) fail("it does not take ", x, " with ", weights);
    if (out.type() != Type::Float && out.type() != Type::BFloat16) fail("the result must be Float or BFloat16");
    if (adds_to_out && out.type() != Type::Float) fail("only a Float result can be added to");
    if (out.overlaps(x) || out.overlaps(weights)) fail("the result overlaps a factor");
    const Index depth = weights.ncol();
    FewRowsAffine kernel{.out = out.view(),
                         .x = in_runs(shaped(x, "x", weights.type(), out.nrow(), depth, out)),
                         .weights = in_runs(shaped(weights, "the weights", weights.type(), out.ncol(), depth, out)),
                         .bias = bias ? shaped(*bias, "the bias", Type::Float, 1, out.ncol(), out) : View{},
                         .normalizes = normalizes,
                         .epsilon = static_cast<float>(epsilon),
                         .applies_gelu = applies_gelu,
                         .adds_to_out = adds_to_out};
    if (rounded) {
        if (rounded->overlaps(x) || rounded->overlaps(out)) fail("the rounded result overlaps another operand");
        kernel.rounded = shaped(*rounded, "the rounded result", Type::BFloat16, out.nrow(), out.ncol(), out);
    }
    if (cache) {
        if (!places) fail("a cache needs places");
        kernel.cache = shaped(*cache, "the cache", out.type(), cache->nrow(), std::min(cache->ncol(), out.ncol()), out);
        kernel.places = int_column(*places, out.nrow(), out);
    }
    launch(out.device(), kernel);
}

}  // namespace nerv::ops
