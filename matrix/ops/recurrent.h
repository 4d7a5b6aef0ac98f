// One LSTM or GRU layer, in one direction or both, on a batch of utterances.
#pragma once

#include <optional>

#include "core/matrix.h"
#include "kernels/recurrent.h"

namespace nerv::ops {

/// Each has a column for every gate of every unit: direction by direction, and within that gate by gate.
struct RecurrentWeights {
    Matrix input, recurrent, input_bias, recurrent_bias;
};

/// Keeps a forward pass for the backward one, and that for the gradients. Its memory only grows, so batches of many
/// sizes share it, and so do their captured graphs.
class Recurrence {
public:
    enum class Part : std::uint8_t { input, recurrent, input_bias, recurrent_bias };

    /// `state`, if given, is read before the first frame and written after the last. It has a row for each utterance,
    /// twice as wide as `y`, and starts as zeros.
    void forward(kernels::Cell cell, const Matrix& y, const Matrix& x, const RecurrentWeights& weights,
                 const Matrix* lengths, const Matrix* state);
    void backward(const Matrix* input_error, const Matrix& output_error);
    /// Summed over the batch.
    void gradient(const Matrix& out, Part part) const;

private:
    class Buffer {
    public:
        /// A matrix whose elements are not set.
        const Matrix& shape(Device device, Type type, Index nrow, Index ncol);
        const Matrix& operator*() const;

    private:
        std::shared_ptr<Block> block_;
        Index bytes_ = 0;
        std::optional<Matrix> matrix_;
    };

    struct Pass {
        kernels::Cell cell;
        RecurrentWeights weights;
        Matrix input_factor;  ///< the input's weights, as products read them
        std::optional<Matrix> lengths;
    };

    const Pass& last_pass() const;
    kernels::Sweep sweep() const;
    const Matrix& recurrent_errors() const;

    std::optional<Pass> pass_;
    bool has_errors_ = false;
    Buffer input_, input_weights_, gates_, extras_, previous_, state_, input_errors_, recurrent_errors_;
};

}  // namespace nerv::ops
