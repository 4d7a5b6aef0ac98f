// What the ways of running a recurrent layer's time loop share: one unit's work at one frame.
#pragma once

#include <cuda_bf16.h>

#include <numbers>

#include "cuda/launch.cuh"
#include "cuda/math.cuh"
#include "kernels/recurrent.h"

namespace nerv::cuda {

#include "kernels/elementwise_formulas.h"

// Two instructions of the special-function unit, and within about 1e-7.
NERV_FORMULA float logistic(float x) {
    float power = 0;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * -std::numbers::log2e_v<float>));
    return __fdividef(1.0F, 1.0F + power);
}

NERV_FORMULA double logistic(double x) { return Sigmoid::apply(x); }

#include "kernels/recurrent_formulas.h"

/// Each runs the whole loop as one kernel and returns true, if that suits the sweep and the GPU.
bool sweep_on_chip(const kernels::ForwardSweep& sweep);
bool sweep_on_chip(const kernels::BackwardSweep& sweep);
bool sweep_wide(const kernels::ForwardSweep& sweep);
bool sweep_wide(const kernels::BackwardSweep& sweep);

inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

/// Sums two values over two lanes that lie `apart`. The lower lane gets the sum of `low`, and the other of `high`.
__device__ inline float trade(float low, float high, int lane, int apart) {
    const bool is_high = (lane & apart) != 0;
    return (is_high ? high : low) + __shfl_xor_sync(kAllLanes, is_high ? low : high, apart);
}

/// Loads from memory would hold up the mail behind them, so the cache is filled this many steps ahead.
inline constexpr int kLookAhead = 4;

/// One unit of one utterance.
struct Unit {
    int direction;
    Index utterance, number;

    /// Its column in a matrix that has `groups` values for each unit, such as one for each gate.
    __device__ Index col(const kernels::Sweep& s, int groups = 1, int group = 0) const {
        return (direction * groups + group) * s.units + number;
    }
};

/// The steps at which a unit's utterance has a frame.
class Steps {
public:
    Steps() = default;
    __device__ Steps(const kernels::Sweep& s, const Unit& unit)
        : length_(static_cast<int>(s.lengths[unit.utterance])),
          first_(unit.direction == 0 ? 0 : static_cast<int>(s.frames) - length_) {}

    __device__ bool has(int step) const {
        return static_cast<unsigned>(step - first_) < static_cast<unsigned>(length_);
    }

private:
    int length_ = 0, first_ = 0;
};

/// A unit's place in a matrix at one step. Moving it on costs far less than working it out again.
template <class T>
class Track {
public:
    __device__ Track(const kernels::Sweep& s, const Unit& unit, Index step, const View& view, int groups)
        : is_rounded_(view.type == Type::BFloat16) {
        const Index size = is_rounded_ ? sizeof(BFloat16) : sizeof(T);
        const Index row = s.frame(unit.direction, step) * s.batch + unit.utterance;
        at_ = static_cast<std::byte*>(view.data) + (row * view.stride + unit.col(s, groups)) * size;
        pitch_ = (unit.direction == 0 ? s.batch : -s.batch) * view.stride * size;
    }

    __device__ void move(int steps) { at_ += steps * pitch_; }
    /// For a matrix that is not a factor.
    __device__ T* get(int steps_later = 0) const { return reinterpret_cast<T*>(at_ + steps_later * pitch_); }

    template <int kCount>
    __device__ void store_factors(const T* values, Index apart) const {
        if (is_rounded_) {
#pragma unroll
            for (int k = 0; k < kCount; ++k) reinterpret_cast<__nv_bfloat16*>(at_)[k * apart] = values[k];
        } else {
#pragma unroll
            for (int k = 0; k < kCount; ++k) get()[k * apart] = values[k];
        }
    }

private:
    std::byte* at_;
    Index pitch_;
    bool is_rounded_;
};

template <class Formulas, class T>
struct KeptTracks {
    static constexpr int kGates = Formulas::kGates;
    Track<T> gates, extras;

    __device__ KeptTracks(const kernels::Sweep& s, const Unit& unit, Index step)
        : gates(s, unit, step, s.gates, kGates), extras(s, unit, step, s.extras, kernels::kKeptValues - kGates) {}

    __device__ T& kept(const kernels::Sweep& s, int k, int steps_later = 0) const {
        return k < kGates ? gates.get(steps_later)[k * s.units] : extras.get(steps_later)[(k - kGates) * s.units];
    }
};

template <class Formulas, class T>
struct ForwardTracks : KeptTracks<Formulas, T> {
    Track<T> output, next_previous;

    __device__ ForwardTracks(const kernels::ForwardSweep& s, const Unit& unit, Index step)
        : KeptTracks<Formulas, T>(s, unit, step),
          output(s, unit, step, s.output, 1),
          next_previous(s, unit, step + 1, s.previous, 1) {}

    __device__ void store(const kernels::Sweep& s, bool is_real, bool is_last, const T* values, T hidden) const {
        *output.get() = is_real ? hidden : 0;
        if (!is_last) next_previous.template store_factors<1>(&hidden, 0);
        if (!is_real) return;
#pragma unroll
        for (int k = 0; k < kernels::kKeptValues; ++k) this->kept(s, k) = values[k];
    }

    __device__ void advance() {
        this->gates.move(1);
        this->extras.move(1);
        output.move(1);
        next_previous.move(1);
    }
};

template <class Formulas, class T>
struct BackwardTracks : KeptTracks<Formulas, T> {
    static constexpr int kGates = Formulas::kGates;
    Track<T> output_error, input_errors, recurrent_errors;

    __device__ BackwardTracks(const kernels::BackwardSweep& s, const Unit& unit, Index step)
        : KeptTracks<Formulas, T>(s, unit, step),
          output_error(s, unit, step, s.output_error, 1),
          input_errors(s, unit, step, s.input_errors, kGates),
          recurrent_errors(s, unit, step, s.recurrent_errors, kGates) {}

    __device__ void store(const kernels::Sweep& s, const T* errors, T last) const {
        input_errors.template store_factors<kGates>(errors, s.units);
        if constexpr (Formulas::kSumsDiffer) {
            const T others[kGates] = {errors[0], errors[1], last};
            recurrent_errors.template store_factors<kGates>(others, s.units);
        }
    }

    __device__ void retreat() {
        this->gates.move(-1);
        this->extras.move(-1);
        output_error.move(-1);
        input_errors.move(-1);
        recurrent_errors.move(-1);
    }
};

}  // namespace nerv::cuda
