#include "kernels/ctc.h"

#include <algorithm>

#include "core/kernel.h"
#include "host/parallel.h"
#include "kernels/elementwise.h"

namespace nerv::host {
namespace {

using kernels::Ctc;
using kernels::CtcGradient;

// What an exponential costs, in elements copied.
constexpr Index kExpCost = 16;

Index count_labels(const Ctc& ctc, Index utterance) {
    const std::int32_t* labels = ctc.transcript(utterance);
    Index count = 0;
    while (count < ctc.labels.ncol && ctc.is_class(labels[count])) ++count;
    return count;
}

template <class T>
void sweep(const Ctc& ctc, Index utterance, bool from_end) {
    const kernels::CtcSweep<T> lattice{ctc, utterance, count_labels(ctc, utterance), from_end};
    for (Index step = 0; step < lattice.frames; ++step) {
        for (Index place = 0; place < lattice.places(); ++place) lattice.fill(step, place);
    }
    if (!from_end) ctc.report(utterance, lattice.log_likelihood());
}

void ctc(const Ctc& kernel) {
    const auto one = kernel.log_probs.type == Type::Double ? sweep<double> : sweep<float>;
    const Index count = kernel.lengths.count;
    parallel_for(2 * count, 3 * kExpCost * kernel.lattices.size(), [&](Index first, Index stop) {
        for (Index task = first; task < stop; ++task) one(kernel, task % count, task >= count);
    });
}

// The row starts as the probabilities.
template <class T>
void gradient_row(const CtcGradient& kernel, Index row) {
    const Ctc& ctc = kernel.ctc;
    T* out = kernel.out.row<T>(row);
    const kernels::Lengths::Place place = ctc.lengths.place(row);
    if (kernel.is_zero(place)) return std::fill(out, out + kernel.out.ncol, T{0});
    const Index utterance = place.utterance;
    const T* log_probs = ctc.log_probs.row<T>(row);
    const double loss = ctc.results.row<double>(utterance)[Ctc::loss];
    const kernels::CtcSweep<T> lattice{ctc, utterance, count_labels(ctc, utterance), false};
    for (Index state = 0; state < lattice.places(); ++state) {
        const Index symbol = lattice.symbol(state);
        out[symbol] -= ctc.occupancy(row, state, log_probs[symbol], loss);
    }
    const T weight = kernel.weight<T>(utterance);
#pragma omp simd
    for (Index j = 0; j < kernel.out.ncol; ++j) out[j] *= weight;
}

void ctc_gradient(const CtcGradient& kernel) {
    const View& log_probs = kernel.ctc.log_probs;
    launch(kHost, kernels::Elementwise{ElementwiseOp::exp, {kernel.out}, {{log_probs.data, log_probs.stride, 1}}});
    const auto one = kernel.out.type == Type::Double ? gradient_row<double> : gradient_row<float>;
    const Index cost = kernel.out.nrow * (kernel.out.ncol + kExpCost * kernel.ctc.lattices.ncol);
    parallel_for(kernel.out.nrow, cost, [&](Index first, Index stop) {
        for (Index row = first; row < stop; ++row) one(kernel, row);
    });
}

const HostKernels kRegistered(ctc, ctc_gradient);

}  // namespace
}  // namespace nerv::host
