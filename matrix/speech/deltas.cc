#include "speech/deltas.h"

#include "core/kernel.h"
#include "kernels/deltas.h"
#include "ops/copy.h"

namespace nerv::speech {
namespace {

constexpr Index kHighestOrder = 16;
constexpr Index kWidestWindow = 999;

// Row 0 passes the features, and each later row is the one above it convolved with the regression filter. Filtering
// twice instead would differ near the ends, where rows are repeated.
Matrix delta_filters(const DeltaOptions& options) {
    const Index window = options.window;
    const Index reach = options.order * window;
    const Index sum_of_squares = window * (window + 1) * (2 * window + 1) / 3;
    Matrix filters(kHost, Type::Double, options.order + 1, 2 * reach + 1);
    const View view = filters.view();
    view.row<double>(0)[reach] = 1;
    for (Index order = 1; order <= options.order; ++order) {
        const double* above = view.row<double>(order - 1) + reach;
        double* filter = view.row<double>(order) + reach;
        for (Index tap = -(order - 1) * window; tap <= (order - 1) * window; ++tap) {
            for (Index lag = -window; lag <= window; ++lag) {
                filter[tap + lag] += above[tap] * static_cast<double>(lag) / static_cast<double>(sum_of_squares);
            }
        }
    }
    return filters;
}

Matrices filtered(const Matrices& features, const DeltaOptions& options) {
    const Matrix& first = features.front();
    const Matrix filters = ops::brought_to(delta_filters(options), first.device(), first.type());
    Matrices results;
    for (const Matrix& m : features) results.push_back(m.like(m.nrow(), m.ncol() * filters.nrow()));
    launch(first.device(), kernels::Deltas{Batch(results, features).get(), filters.view()});
    return results;
}

Matrix truncated(const Matrix& features, Index width) {
    if (width == 0 || features.ncol() == 0) return features;
    if (width < 0 || width > features.ncol()) fail("cannot truncate ", features, " to ", width, " columns");
    return features.cols(0, width);
}

}  // namespace

Matrices deltas(const Matrices& features, const DeltaOptions& options) {
    if (options.order < 0 || options.order > kHighestOrder) {
        fail("delta_order must be from 0 to ", kHighestOrder, ", not ", options.order);
    }
    if (options.window < 1 || options.window > kWidestWindow) {
        fail("delta_window must be from 1 to ", kWidestWindow, ", not ", options.window);
    }
    Matrices used;
    for (const Matrix& m : features) used.push_back(truncated(m, options.truncate));
    return transform_features(used, options.order + 1, [&](const Matrices& batch) { return filtered(batch, options); });
}

}  // namespace nerv::speech
