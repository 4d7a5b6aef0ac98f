// A block sweeps one utterance from one end, so both lattices are filled at once. A warp then works out one frame's
// gradient, adding up the states of each class in the order of the transcript, without atomics.
#include "cuda/group.cuh"
#include "kernels/ctc.h"

namespace nerv::cuda {
namespace {

using kernels::Ctc;
using kernels::CtcGradient;
using kernels::CtcSweep;
using kernels::kImpossible;

constexpr int kMaxBlock = 1024;
constexpr int kStepsAhead = 4;

__device__ Index count_labels(const Ctc& ctc, Index utterance) {
    Index count = threadIdx.x;
    while (count < ctc.labels.ncol && ctc.is_class(ctc.transcript(utterance)[count])) count += blockDim.x;
    return across_group(min(count, ctc.labels.ncol), [](Index a, Index b) { return min(a, b); });
}

// A thread to a state. The steps depend on each other, so no step may wait for global memory: neighbours meet in
// shared memory, and scores are fetched some steps ahead.
template <class T>
__device__ void sweep_on_chip(const CtcSweep<T>& lattice) {
    __shared__ double shared[2][kMaxBlock + 2];
    const int place = static_cast<int>(threadIdx.x);
    const bool active = place < lattice.places();
    const bool takes_leaps = active && lattice.takes_leaps(place);
    const Index symbol = active ? lattice.symbol(place) : 0;
    const auto score_at = [&](Index step) {
        return step < lattice.frames ? lattice.ctc.log_probs.template row<T>(lattice.row(step))[symbol] : T{0};
    };

    if (place < 2) shared[0][place] = shared[1][place] = kImpossible;
    double value = place == 0 ? 0 : kImpossible;
    T scores[kStepsAhead];
#pragma unroll
    for (int k = 0; k < kStepsAhead; ++k) scores[k] = score_at(k);
    for (Index first = 0; first < lattice.frames; first += kStepsAhead) {
#pragma unroll
        for (int k = 0; k < kStepsAhead; ++k) {
            const Index step = first + k;
            double* mine = shared[k % 2] + place + 2;
            *mine = value;
            __syncthreads();
            value = kernels::log_sum<T>(value, mine[-1], takes_leaps ? mine[-2] : kImpossible) + scores[k];
            scores[k] = score_at(step + kStepsAhead);
            if (active && step < lattice.frames) lattice.cells(step)[lattice.state(place)] = value;
        }
    }
    __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kMaxBlock) sweep(const __grid_constant__ Ctc ctc) {
    const CtcSweep<T> lattice{ctc, blockIdx.x, count_labels(ctc, blockIdx.x), blockIdx.y == 1};
    if (lattice.places() <= blockDim.x) {
        sweep_on_chip(lattice);
    } else {
        for (Index step = 0; step < lattice.frames; ++step) {
            for (Index place = threadIdx.x; place < lattice.places(); place += blockDim.x) lattice.fill(step, place);
            __syncthreads();
        }
    }
    if (threadIdx.x == 0 && !lattice.from_end) ctc.report(lattice.utterance, lattice.log_likelihood());
}

void ctc(const Ctc& kernel) {
    const dim3 grid(blocks_for(kernel.lengths.count, 1), 2);
    const auto threads = static_cast<unsigned>(std::min<Index>(round_up(kernel.lattices.ncol, kWarp), kMaxBlock));
    start(kernel.log_probs.type == Type::Double ? sweep<double> : sweep<float>, grid, threads, kernel);
}

// Chains the places in a row of labels that hold the same one. A chain may run on past the end of the transcript.
struct Link {
    std::int32_t next;  ///< or -1
    bool is_first;
};

__global__ void link_labels(const __grid_constant__ Ctc ctc, Link* links) {
    const PackPlace<1> at(ctc.labels);
    if (at.count == 0) return;
    const std::int32_t* labels = ctc.transcript(at.row);
    Link link{-1, true};
    for (Index other = ctc.labels.ncol - 1; other >= 0; --other) {
        if (labels[other] != labels[at.col]) continue;
        if (other > at.col) link.next = static_cast<std::int32_t>(other);
        if (other < at.col) link.is_first = false;
    }
    links[thread_number()] = link;
}

template <class T>
__global__ void gradient_rows(const __grid_constant__ CtcGradient kernel, const Link* all_links) {
    const Ctc& ctc = kernel.ctc;
    const Index row = group_number();
    if (row >= kernel.out.nrow) return;
    const kernels::Lengths::Place place = ctc.lengths.place(row);
    const Index utterance = place.utterance;
    const T* log_probs = ctc.log_probs.row<T>(row);
    const T weight = kernel.weight<T>(utterance);
    const bool is_zero = kernel.is_zero(place);
    T* out = kernel.out.row<T>(row);
    for (Index j = threadIdx.x; j < kernel.out.ncol; j += kWarp) out[j] = is_zero ? 0 : weight * exp(log_probs[j]);
    if (is_zero) return;
    __syncwarp();

    const double loss = ctc.results.row<double>(utterance)[Ctc::loss];
    const Index count = count_labels(ctc, utterance);
    const Link* links = all_links + utterance * ctc.labels.ncol;
    T blanks = 0;
    for (Index k = threadIdx.x; k <= count; k += kWarp) {
        blanks += ctc.occupancy(row, 2 * k, log_probs[ctc.blank], loss);
        if (k == count || !links[k].is_first) continue;
        const Index label = ctc.transcript(utterance)[k];
        T sum = 0;
        for (Index same = k; same >= 0 && same < count; same = links[same].next)
            sum += ctc.occupancy(row, 2 * same + 1, log_probs[label], loss);
        out[label] = weight * (exp(log_probs[label]) - sum);
    }
    blanks = across_group(blanks, [](T a, T b) { return a + b; });
    if (threadIdx.x == 0) out[ctc.blank] = weight * (exp(log_probs[ctc.blank]) - blanks);
}

void ctc_gradient(const CtcGradient& kernel) {
    const Index labels = kernel.ctc.labels.size();
    const Scratch<Link> links(labels);
    if (labels > 0) start_each(link_labels, labels, kernel.ctc, links.get());
    const dim3 block = block_of_groups(kWarp, kWarp);
    start(kernel.out.type == Type::Double ? gradient_rows<double> : gradient_rows<float>,
          blocks_for(kernel.out.nrow, block.y), block, kernel, links.get());
}

const CudaKernels kRegistered(ctc, ctc_gradient);

}  // namespace
}  // namespace nerv::cuda
