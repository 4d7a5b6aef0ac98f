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

bool suits_few_rows(const Matrix& weights, Index nrow, bool normalizes) {
    return !weights.device().is_host() && (weights.type() == Type::Float || weights.type() == Type::BFloat16) &&
           !weights.empty() && weights.ncol() % FewRowsAffine::kRun == 0 && nrow > 0 && nrow <= kMostRows &&
           std::max(weights.nrow(), weights.ncol()) < 1 << 24 &&
           (!normalizes || weights.ncol() <= FewRowsAffine::kMostNormalized);
}

void few_rows_affine(const FewRowsOperands& operands) {
    const auto& [out, x, weights, bias, gain, shift, cache, places, epsilon, applies_gelu, adds_to_out] = operands;
    if (!suits_few_rows(weights, out.nrow(), gain.has_value())) fail("it does not take ", x, " with ", weights);
    if (out.type() != Type::Float && out.type() != Type::BFloat16) fail("the result must be Float or BFloat16");
    if (out.overlaps(x) || out.overlaps(weights)) fail("the result overlaps a factor");
    const Index depth = weights.ncol();
    FewRowsAffine kernel{.out = out.view(),
                         .x = in_runs(shaped(x, "x", gain ? Type::Float : weights.type(), out.nrow(), depth, out)),
                         .weights = in_runs(shaped(weights, "the weights", weights.type(), out.ncol(), depth, out)),
                         .bias = bias ? shaped(*bias, "the bias", Type::Float, 1, out.ncol(), out) : View{},
                         .epsilon = static_cast<float>(epsilon),
                         .applies_gelu = applies_gelu,
                         .adds_to_out = adds_to_out};
    if (gain) {
        if (!shift) fail("a gain needs a shift");
        kernel.gain = in_runs(shaped(*gain, "the gain", Type::Float, 1, depth, out));
        kernel.shift = in_runs(shaped(*shift, "the shift", Type::Float, 1, depth, out));
    }
    if (cache) {
        if (!places) fail("a cache needs places");
        kernel.cache = shaped(*cache, "the cache", out.type(), cache->nrow(), std::min(cache->ncol(), out.ncol()), out);
        kernel.places = int_column(*places, out.nrow(), out);
    }
    launch(out.device(), kernel);
}

}  // namespace nerv::ops
