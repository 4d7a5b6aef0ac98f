#pragma once

#include <algorithm>

#include "host/parallel.h"
#include "kernels/batch.h"

namespace nerv::host {

/// Shares a batch's rows among threads, and calls `body(number, first, stop)` for each run of one utterance's rows.
template <class Body>
void parallel_rows(const kernels::Batch& batch, Index cost, const Body& body) {
    parallel_for(batch.rows, cost, [&](Index row, Index stop) {
        while (row < stop) {
            const Index number = batch.owner_of(row);
            const kernels::Utterance utterance = batch[number];
            const Index end = std::min(stop, utterance.first_row + utterance.out.nrow);
            body(number, row - utterance.first_row, end - utterance.first_row);
            row = end;
        }
    });
}

}  // namespace nerv::host
