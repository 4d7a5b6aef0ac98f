// What the two ways of running a recurrent layer's time loop share: one unit's work at one frame.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/math.cuh"
#include "kernels/recurrent.h"

namespace nerv::cuda {

#include "kernels/elementwise_formulas.h"

// Two instructions of the special-function unit, and within about 1e-7.
NERV_FORMULA float logistic(float x) { return __fdividef(1.0F, 1.0F + __expf(-x)); }
NERV_FORMULA double logistic(double x) { return Sigmoid::apply(x); }

#include "kernels/recurrent_formulas.h"

/// Each runs the whole loop with the weights on chip and returns true, if the sweep and the GPU allow that.
bool sweep_on_chip(const kernels::ForwardSweep& sweep);
bool sweep_on_chip(const kernels::BackwardSweep& sweep);

/// One unit of one utterance.
template <class Formulas, class T>
struct Unit {
    static constexpr int kGates = Formulas::kGates;

    int direction;
    Index utterance, number;

    __device__ Index row(const kernels::Sweep& s, Index step) const {
        return s.frame(direction, step) * s.batch + utterance;
    }

    /// Its column in a matrix of outputs, and in one of gates.
    __device__ Index col(const kernels::Sweep& s) const { return direction * s.units + number; }
    __device__ Index col(const kernels::Sweep& s, int gate) const {
        return (direction * kGates + gate) * s.units + number;
    }

    __device__ T& kept(const kernels::Sweep& s, Index row, int k) const {
        return s.kept<T, kGates>(k, row, direction)[number];
    }

    /// Stores what a step of the forward pass gave. `values` are not read in padding.
    __device__ void store_step(const kernels::ForwardSweep& s, Index step, bool is_real, const T* values,
                               T hidden) const {
        const Index here = row(s, step);
        s.output.row<T>(here)[col(s)] = is_real ? hidden : 0;
        if (step + 1 < s.frames) store_factor(s.previous, row(s, step + 1), col(s), hidden);
        if (!is_real) return;
#pragma unroll
        for (int k = 0; k < kernels::kKeptValues; ++k) kept(s, here, k) = values[k];
    }

    __device__ void store_errors(const kernels::BackwardSweep& s, Index row, const T* errors, T last) const {
#pragma unroll
        for (int g = 0; g < kGates; ++g) {
            store_factor(s.input_errors, row, col(s, g), errors[g]);
            if (Formulas::kSumsDiffer)
                store_factor(s.recurrent_errors, row, col(s, g), g + 1 < kGates ? errors[g] : last);
        }
    }

    static __device__ void store_factor(const View& factor, Index row, Index col, T value) {
        if (factor.type == Type::BFloat16) {
            factor.row<BFloat16>(row)[col] = convert<BFloat16>(value);
        } else {
            factor.row<T>(row)[col] = value;
        }
    }
};

}  // namespace nerv::cuda
