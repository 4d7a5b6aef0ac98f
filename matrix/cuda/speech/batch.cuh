#pragma once

#include "cuda/launch.cuh"
#include "kernels/batch.h"

namespace nerv::cuda {

/// The element that this thread takes, when a batch has one thread for each element of its results.
struct BatchPlace {
    Index number;  ///< of the utterance
    Index frame, col;

    static __host__ __device__ Index threads(const kernels::Batch& batch) { return batch.rows * batch.first.out.ncol; }

    __device__ explicit BatchPlace(const kernels::Batch& batch) {
        const Index row = thread_number() / batch.first.out.ncol;
        number = batch.owner_of(row);
        frame = row - batch[number].first_row;
        col = thread_number() - row * batch.first.out.ncol;
    }
};

}  // namespace nerv::cuda
