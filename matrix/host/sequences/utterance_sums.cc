#include "kernels/utterance_sums.h"

#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"

namespace nerv::host {
namespace {

using kernels::SumUtterances;

// So few terms lose nothing to speak of as floats, which are quicker.
constexpr Index kRowsAtOnce = 8;

template <class T>
void add_rows(double* sums, const View& in, Index first, Index stop, const float* centres) {
    std::vector<float> recent(in.ncol);
    float* run = recent.data();
    for (Index row = first; row < stop; ++row) {
        const T* x = in.row<T>(row);
        if (centres == nullptr) {  // NOLINT(bugprone-branch-clone): it does not look into OpenMP's loops.
#pragma omp simd
            for (Index j = 0; j < in.ncol; ++j) run[j] += widen(x[j]);
        } else {
#pragma omp simd
            for (Index j = 0; j < in.ncol; ++j) run[j] += (widen(x[j]) - centres[j]) * (widen(x[j]) - centres[j]);
        }
        if ((row - first + 1) % kRowsAtOnce != 0 && row + 1 < stop) continue;
#pragma omp simd
        for (Index j = 0; j < in.ncol; ++j) {
            sums[j] += run[j];
            run[j] = 0;
        }
    }
}

void sum_utterances(const SumUtterances& kernel) {
    const auto add = kernel.in.type == Type::Float ? add_rows<float> : add_rows<BFloat16>;
    const Index ncol = kernel.in.ncol;
    for (Index b = 0; b < kernel.lengths.count; ++b) {
        const float* centres = kernel.centres.data != nullptr ? kernel.centres.row<float>(b) : nullptr;
        std::vector<std::vector<double>> shares(threads_for(kernel.lengths[b] * ncol));
        const Index count = std::ssize(shares);
        run_tasks(count, [&](Index k) {
            shares[k].resize(ncol);
            add(shares[k].data(), kernel.in, kernel.first_row(b, k, count), kernel.first_row(b, k + 1, count), centres);
        });
        for (Index j = 0; j < ncol; ++j) {
            double total = 0;
            for (const std::vector<double>& share : shares) total += share[j];
            kernel.out.row<float>(b)[j] = static_cast<float>(total);
        }
    }
}

const HostKernels kRegistered(sum_utterances);

}  // namespace
}  // namespace nerv::host
