// The time loop of one recurrent layer, in one direction or both. Row t * batch + b holds frame t of utterance b, and
// each matrix has its directions side by side. The products that need no loop are left to the caller.
#pragma once

#include "kernels/product.h"
#include "kernels/utterances.h"

namespace nerv::kernels {

enum class Cell : std::uint8_t { lstm, gru };

NERV_SHARED constexpr int gate_count(Cell cell) { return cell == Cell::lstm ? 4 : 3; }

/// How many numbers a unit keeps from each frame for the backward pass: its gates, and then some extras.
inline constexpr int kKeptValues = 5;

/// What both passes share. No size is 0. Matrices are all Float or all Double, except that those called factors may be
/// BFloat16 on a GPU.
struct Sweep {
    Cell cell;
    int directions;
    Index frames, batch, units;
    Lengths lengths;
    View weights;  ///< units x gates
    View gates;    ///< going forward, the input's products are replaced by the gates' values
    View extras;
    Precision precision;

    /// The columns of one direction in `weights` and `gates`.
    NERV_SHARED Index width() const { return gate_count(cell) * units; }
    /// The frame that a direction reads at a step of the forward pass.
    NERV_SHARED Index frame(Index direction, Index step) const { return direction == 0 ? step : frames - 1 - step; }

    /// Where unit 0 keeps its value number `k`.
    template <class T, int kGates>
    NERV_SHARED T* kept(int k, Index row, Index direction) const {
        if (k < kGates) return gates.row<T>(row) + (direction * kGates + k) * units;
        return extras.row<T>(row) + (direction * (kKeptValues - kGates) + k - kGates) * units;
    }
};

/// Padding leaves the state alone, and its output is 0.
struct ForwardSweep : Sweep {
    View input_bias, recurrent_bias;
    View hidden, memory;  ///< the state, a row for each utterance; it is read first and left as the last frame left it
    View previous;        ///< a factor: the hidden state before each frame. The caller fills in the first step's.
    View output;
};

/// The errors are 0 in padding.
struct BackwardSweep : Sweep {
    View output_error;
    View input_errors, recurrent_errors;  ///< factors: at the two sums of each gate. For an LSTM they are one matrix.
};

}  // namespace nerv::kernels
