// Utterances of different lengths as the work of one kernel.
#pragma once

#include "core/view.h"

namespace nerv::kernels {

struct Utterance {
    View out, in;
    Index first_row;  ///< where its rows of `out` start, counting through the batch
};

struct Batch {
    Index count;
    Index rows;              ///< of every `out` together
    Utterance first;         ///< here too, so that a batch of one sends no table to the GPU
    const Utterance* table;  ///< in the memory of the kernel's device

    NERV_SHARED Utterance operator[](Index number) const { return number == 0 ? first : table[number]; }

    /// The number of the utterance that a row belongs to.
    NERV_SHARED Index owner_of(Index row) const {
        Index low = 0;
        for (Index high = count; high - low > 1;) {
            const Index middle = (low + high) / 2;
            if (table[middle].first_row <= row) {
                low = middle;
            } else {
                high = middle;
            }
        }
        return low;
    }
};

}  // namespace nerv::kernels
