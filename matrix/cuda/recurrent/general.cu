// A recurrent layer's time loop, for any size and precision: at each step a product for each direction, and then one
// kernel for all the gates.
#include <optional>

#include "core/matrix.h"
#include "cuda/recurrent/unit.cuh"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

using kernels::BackwardSweep;
using kernels::ForwardSweep;
using kernels::kKeptValues;
using kernels::Sweep;

Index unit_count(const Sweep& s) { return s.batch * s.directions * s.units; }

/// Past the last unit, the utterance is not in the batch.
__device__ Unit unit_of_thread(const Sweep& s) {
    const Index run = thread_number() / s.units;
    return {static_cast<int>(run % s.directions), run / s.directions, thread_number() % s.units};
}

template <class Formulas, class T>
__global__ void advance(const ForwardSweep s, const View sums, Index step) {
    const Unit unit = unit_of_thread(s);
    if (unit.utterance >= s.batch) return;
    const ForwardTracks<Formulas, T> tracks(s, unit, step);
    const bool is_real = s.frame(unit.direction, step) < s.lengths[unit.utterance];
    T& hidden = s.hidden.row<T>(unit.utterance)[unit.col(s)];
    T kept[kKeptValues] = {};
    if (is_real) {
        T recurrent[Formulas::kGates];
#pragma unroll
        for (int g = 0; g < Formulas::kGates; ++g) {
            const Index col = unit.col(s, Formulas::kGates, g);
            kept[g] = tracks.kept(s, g) + s.input_bias.row<T>(0)[col];
            recurrent[g] = sums.row<T>(unit.utterance)[col] + s.recurrent_bias.row<T>(0)[col];
        }
        hidden = Formulas::forward(kept, recurrent, s.memory.row<T>(unit.utterance)[unit.col(s)]);
    }
    tracks.store(s, is_real, step + 1 == s.frames, kept, hidden);
}

template <class Formulas, class T>
__global__ void retreat(const BackwardSweep s, const View sums, const View carries, Index step) {
    const Unit unit = unit_of_thread(s);
    if (unit.utterance >= s.batch) return;
    const BackwardTracks<Formulas, T> tracks(s, unit, step);
    T errors[Formulas::kGates] = {};
    T last = 0;
    if (s.frame(unit.direction, step) < s.lengths[unit.utterance]) {
        T kept[kKeptValues];
#pragma unroll
        for (int k = 0; k < kKeptValues; ++k) kept[k] = tracks.kept(s, k);
        const T error = *tracks.output_error.get() + sums.row<T>(unit.utterance)[unit.col(s)];
        last = Formulas::backward(errors, kept, error, carries.row<T>(unit.utterance)[unit.col(s)]);
    }
    tracks.store(s, errors, last);
}

/// Multiplies one step's rows of a factor by the recurrent weights, in every direction.
class StepProduct {
public:
    StepProduct(const Sweep& s, const View& factor, bool backward)
        : sweep_(s), factor_(factor), weights_(s.weights), backward_(backward) {
        if (factor.type == weights_.type) return;
        weights_ = rounded_.emplace(active_device(), factor.type, weights_.nrow, weights_.ncol, Fill::none).view();
        launch(active_device(), kernels::Copy{weights_, s.weights});
    }

    void operator()(const View& sums, Index step) const {
        const Sweep& s = sweep_;
        const Index depth = factor_.ncol / s.directions;
        const Index width = sums.ncol / s.directions;
        for (Index d = 0; d < s.directions; ++d) {
            launch(active_device(),
                   kernels::Product{sums.block(0, d * width, s.batch, width),
                                    factor_.block(s.frame(d, step) * s.batch, d * depth, s.batch, depth),
                                    weights_.block(0, d * s.width(), s.units, s.width()), false, backward_, 1, 0,
                                    s.precision});
        }
    }

private:
    Sweep sweep_;
    View factor_, weights_;
    bool backward_;
    std::optional<Matrix> rounded_;
};

void sweep_forward(const ForwardSweep& s) {
    if (sweep_on_chip(s) || sweep_wide(s)) return;
    const StepProduct multiply(s, s.previous, false);
    const Matrix sums(active_device(), s.gates.type, s.batch, s.gates.ncol, Fill::none);
    with_cell(s, [&]<class Formulas, class T>() {
        for (Index step = 0; step < s.frames; ++step) {
            multiply(sums.view(), step);
            start_each(advance<Formulas, T>, unit_count(s), s, sums.view(), step);
        }
    });
}

void sweep_backward(const BackwardSweep& s) {
    if (sweep_on_chip(s) || sweep_wide(s)) return;
    const StepProduct multiply(s, s.recurrent_errors, true);
    const Matrix sums(active_device(), s.gates.type, s.batch, s.output_error.ncol);
    const Matrix carries(active_device(), s.gates.type, s.batch, s.output_error.ncol);
    with_cell(s, [&]<class Formulas, class T>() {
        for (Index step = s.frames - 1; step >= 0; --step) {
            start_each(retreat<Formulas, T>, unit_count(s), s, sums.view(), carries.view(), step);
            if (step > 0) multiply(sums.view(), step);
        }
    });
}

const CudaKernels kRegistered(sweep_forward, sweep_backward);

}  // namespace
}  // namespace nerv::cuda
