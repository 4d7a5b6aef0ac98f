#include "ops/beams.h"

#include "core/kernel.h"
#include "kernels/beams.h"
#include "ops/packed.h"
#include "ops/shaped.h"

namespace nerv::ops {

using kernels::ExtendBeams;

void extend_beams(const Beams& beams, const Matrix& scores, const Matrix& totals, const Matrix& best) {
    const Index rows = scores.nrow();
    const Index windows = beams.progress.nrow();
    const Index beam = windows > 0 && rows % windows == 0 ? rows / windows : 0;
    if (beam < 1 || beam > ExtendBeams::kMostBeam || best.ncol() > beam + 1 ||
        std::max(rows, scores.ncol()) >= 1 << 24 || std::min(beams.end_label, beams.first_time) < 0 ||
        std::max(beams.end_label, beams.first_time) > scores.ncol()) {
        fail(scores, " and ", best, " do not fit the beams of ", windows, " windows");
    }
    const auto fitting = [&](const Matrix& m, const char* name, Type type, Index nrow, Index ncol) {
        return shaped(m, name, type, nrow, ncol, scores);
    };
    const ExtendBeams kernel{
        .scores = fitting(scores, "the scores", Type::Float, rows, scores.ncol()),
        .totals = fitting(totals, "the totals", Type::Float, rows, 1),
        .best = fitting(best, "the best labels", Type::Int, rows, best.ncol()),
        .progress = fitting(beams.progress, "the progress", Type::Int, windows, ExtendBeams::kProgressColumns),
        .trail = fitting(beams.trail, "the trail", Type::Double, beams.trail.nrow(), ExtendBeams::kTrailColumns),
        .endings = fitting(beams.endings, "the endings", Type::Double, rows, ExtendBeams::last_time),
        .tokens = fitting(beams.tokens, "the tokens", Type::Int, rows, 1),
        .parents = fitting(beams.parents, "the parents", Type::Int, rows, 1),
        .limits = fitting(beams.limits, "the limits", Type::Float, rows, ExtendBeams::kLimitColumns),
        .beam = static_cast<int>(beam),
        .end_label = static_cast<int>(beams.end_label),
        .first_time = static_cast<int>(beams.first_time)};
    launch(scores.device(), kernel);
}

void put_rows(const Matrix& cache, const Matrix& in, const Matrix& places) {
    if ((in.type() != Type::Float && in.type() != Type::BFloat16) || in.empty() || in.overlaps(cache))
        fail("cannot put ", in, " into ", cache);
    launch(in.device(), kernels::PutRows{shaped(cache, "the cache", in.type(), cache.nrow(), in.ncol(), in), in.view(),
                                         int_column(places, in.nrow(), in)});
}

void follow_parents(const Matrix& caches, const Matrix& parents, const Matrix& lengths, Index capacity) {
    const Index sequences = parents.nrow();
    if (caches.empty() || capacity < 1 || sequences < 1 || caches.nrow() % capacity != 0 ||
        caches.nrow() / capacity % sequences != 0) {
        fail(caches, " holds no caches of ", sequences, " sequences of ", capacity);
    }
    launch(caches.device(), kernels::FollowParents{caches.view(), int_column(parents, sequences, caches),
                                                   int_column(lengths, sequences, caches), sequences, capacity});
}

}  // namespace nerv::ops
