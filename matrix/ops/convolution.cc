#include "ops/convolution.h"

#include "core/kernel.h"
#include "kernels/convolution.h"
#include "ops/checks.h"
#include "ops/utterances.h"

namespace nerv::ops {
namespace {

using kernels::Window;

void require_factors(const Matrix& out, const Matrix& in, const Matrix& other) {
    require_alike(in, other);
    require_floating(in);
    if (in.type() == Type::Half) fail("needs BFloat16, Float or Double, not ", in);
    require_same_device(out, in);
    if (in.type() != Type::BFloat16 || out.type() != Type::Float) require_alike(out, in);
    if (out.overlaps(in) || out.overlaps(other)) fail("the result overlaps an operand");
}

kernels::DepthwiseTiles tiles_of(Packed windows, Packed frames, const Matrix& weights, const Window& window) {
    if (checked(window).stride != 1) fail("the stride must be 1");
    require_result_shape(weights, window.size, frames.rows.ncol(), frames.rows);
    require_result_shape(windows.rows, windows.rows.nrow(), frames.rows.ncol(), frames.rows);
    int_column(windows.starts, frames.starts.nrow(), windows.rows);
    return {{as_packed(windows.starts, windows.rows), as_packed(frames.starts, frames.rows), window}};
}

kernels::BinWindows bin_windows(const Matrix& patches, const Matrix& planes, Index bins, const Window& window) {
    require_alike(patches, planes);
    require_floating(planes);
    if (patches.overlaps(planes)) fail("the result overlaps the operand");
    if (bins < 1 || planes.ncol() < bins || planes.ncol() % bins != 0)
        fail(planes, " has no channels of ", bins, " bins");
    const Index places = checked(window).frames_from(bins);
    require_result_shape(patches, planes.nrow() * places, planes.ncol() / bins * window.size, planes);
    return {patches.view(), planes.view(), bins, window};
}

}  // namespace

void depthwise(Packed out, Packed in, const Matrix& weights, const Window& window, bool is_reversed) {
    require_factors(out.rows, in.rows, weights);
    kernels::Depthwise kernel{tiles_of(out, in, weights, window), out.rows.view(), in.rows.view(), weights.view(),
                              is_reversed};
    if (is_reversed) kernel.window.left = (window.size - 1) * window.dilation - window.left;
    if (!out.rows.empty()) launch(out.rows.device(), kernel);
}

void depthwise_gradient(const Matrix& out, Packed errors, Packed in, const Window& window) {
    require_factors(out, in.rows, errors.rows);
    const kernels::DepthwiseGradient kernel{tiles_of(errors, in, out, window), out.view(), in.rows.view(),
                                            errors.rows.view()};
    if (!out.empty()) launch(out.device(), kernel);
}

bool can_convolve_groups(Device device, Index takes, Index gives, const Window& window) {
    const auto fits = [](Index width) {
        return width > 0 && width % 8 == 0 && width <= kernels::GroupedConvolution::kWidest;
    };
    bool answer = !device.is_host() && fits(takes) && fits(gives) && window.stride == 1 && window.dilation == 1;
    if (answer) launch(device, kernels::CanConvolveGroups{&answer});
    return answer;
}

void convolve_groups(Packed out, Packed in, const Matrix& weights, const Window& window, Index groups) {
    require_factors(out.rows, in.rows, weights);
    const Index takes = in.rows.ncol() / std::max<Index>(groups, 1);
    const Index gives = out.rows.ncol() / std::max<Index>(groups, 1);
    const kernels::GroupedConvolution kernel{
        {{as_packed(out.starts, out.rows), as_packed(in.starts, in.rows), checked(window)}},
        out.rows.view(),
        in.rows.view(),
        weights.view(),
        groups};
    if (out.rows.type() != Type::BFloat16 || takes * groups != in.rows.ncol() || gives * groups != out.rows.ncol() ||
        std::min({kernel.out.alignment(), kernel.in.alignment(), kernel.weights.alignment()}) < 16 ||
        !can_convolve_groups(out.rows.device(), takes, gives, window)) {
        fail("cannot convolve ", in.rows, " into ", out.rows, " in ", groups, " groups");
    }
    require_result_shape(weights, window.size * takes, out.rows.ncol(), in.rows);
    int_column(out.starts, in.starts.nrow(), out.rows);
    if (!out.rows.empty()) launch(out.rows.device(), kernel);
}

void unfold_bins(const Matrix& patches, const Matrix& planes, Index bins, const Window& window) {
    const kernels::UnfoldBins kernel{bin_windows(patches, planes, bins, window)};
    if (!patches.empty()) launch(patches.device(), kernel);
}

void fold_bins(const Matrix& planes, const Matrix& patches, Index bins, const Window& window) {
    const kernels::FoldBins kernel{bin_windows(patches, planes, bins, window)};
    if (!planes.empty()) launch(planes.device(), kernel);
}

}  // namespace nerv::ops
