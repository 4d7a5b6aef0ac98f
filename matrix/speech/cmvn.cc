#include "speech/cmvn.h"

#include "core/kernel.h"
#include "kernels/cmvn.h"
#include "ops/copy.h"
#include "ops/reduce.h"

namespace nerv::speech {
namespace {

// Two rows for each utterance, without padding.
Matrix stats_of_each(const Matrices& features) {
    const Matrix& first = features.front();
    Matrix stats = Matrix::packed(first.device(), Type::Double, 2 * std::ssize(features), first.ncol() + 1);
    Matrices parts;
    for (Index row = 0; row < stats.nrow(); row += 2) parts.push_back(stats.rows(row, row + 2));
    launch(first.device(), kernels::Moments{Batch(parts, features).get()});
    return stats;
}

Matrix checked_stats(const Matrix& stats, const Matrix& features) {
    const Index width = features.ncol();
    if (stats.nrow() != 2 || stats.ncol() != width + 1) {
        fail("the stats for ", features, " must be 2x", width + 1, ", not ", stats);
    }
    // On a GPU this check would make the host wait.
    if (stats.device().is_host()) {
        const double count = ops::get(stats, 0, width);
        if (!(count >= 1)) fail("the stats count ", count, " frames, but must count at least 1");
    }
    return ops::brought_to(stats, features.device(), Type::Double);
}

Matrices normalized(const Matrices& features, const CmvnOptions& options) {
    const Matrix& first = features.front();
    for (const Index column : options.skip_dims) {
        if (column < 0 || column >= first.ncol()) fail("skip_dims holds ", column, ", which is no column of ", first);
    }
    Matrices results;
    for (const Matrix& m : features) results.push_back(options.norm_means ? m.like() : ops::clone(m));
    if (!options.norm_means) return results;

    const Matrix stats = options.stats ? checked_stats(*options.stats, first) : stats_of_each(features);
    launch(first.device(),
           kernels::Normalize{Batch(results, features).get(), stats.view(), options.norm_vars, options.reverse});
    for (const Index j : options.skip_dims) {
        for (std::size_t k = 0; k < features.size(); ++k) {
            ops::copy(results[k].cols(j, j + 1), features[k].cols(j, j + 1));
        }
    }
    return results;
}

}  // namespace

Matrices cmvn(const Matrices& features, const CmvnOptions& options) {
    if (options.norm_vars && !options.norm_means) fail("norm_vars needs norm_means");
    if (options.reverse && !options.stats) fail("reverse needs stats");
    return transform_features(features, 1, [&](const Matrices& batch) { return normalized(batch, options); });
}

Matrix cmvn_stats(const Matrices& features) {
    const Matrices computable = computable_features(features);
    if (computable.empty()) fail("there are no frames");
    const Matrix each = stats_of_each(computable);
    Matrix total = Matrix::packed(each.device(), Type::Double, 2, each.ncol());
    ops::reduce(ops::Statistic::sum, Over::cols, total.reshaped(1, total.size()),
                each.reshaped(std::ssize(computable), total.size()));
    return total;
}

}  // namespace nerv::speech
