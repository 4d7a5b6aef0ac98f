// kernels/beams.h describes the matrices.
#pragma once

#include "core/matrix.h"

namespace nerv::ops {

struct Beams {
    Matrix progress, trail, endings, tokens, parents, limits;
    Index end_label, first_time;
};

void extend_beams(const Beams& beams, const Matrix& scores, const Matrix& totals, const Matrix& best);

void put_rows(const Matrix& cache, const Matrix& in, const Matrix& places);

void follow_parents(const Matrix& caches, const Matrix& parents, const Matrix& lengths, Index capacity);

}  // namespace nerv::ops
