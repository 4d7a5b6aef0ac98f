#include "kernels/warp.h"

#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"

namespace nerv::host {
namespace {

struct Tap {
    Index low, high;
    float weight;

    float blend(float a, float b) const { return (1 - weight) * a + weight * b; }
};

Tap tap_for(const kernels::Warp& kernel, Index place) {
    const double source = kernel.source_of(place);
    const auto low = static_cast<Index>(source);
    const auto weight = static_cast<float>(source - static_cast<double>(low));
    const Index last = (kernel.moves_rows ? kernel.out.nrow : kernel.out.ncol) - 1;
    // On an exact hit any weight gives the element, and this one keeps an infinity from becoming NaN.
    return weight == 0 || low == last ? Tap{low, low, 0.5F} : Tap{low, low + 1, weight};
}

void warp(const kernels::Warp& kernel) {
    const Index ncol = kernel.out.ncol;
    std::vector<Tap> taps(kernel.moves_rows ? kernel.out.nrow : ncol);
    for (std::size_t k = 0; k < taps.size(); ++k) taps[k] = tap_for(kernel, static_cast<Index>(k));
    parallel_for(kernel.out.nrow, kernel.out.size(), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) {
            auto* out = kernel.out.row<float>(i);
            if (kernel.moves_rows) {
                const Tap tap = taps[i];
                const float* low = kernel.in.row<float>(tap.low);
                const float* high = kernel.in.row<float>(tap.high);
#pragma omp simd
                for (Index j = 0; j < ncol; ++j) out[j] = tap.blend(low[j], high[j]);
            } else {
                const float* in = kernel.in.row<float>(i);
                for (Index j = 0; j < ncol; ++j) out[j] = taps[j].blend(in[taps[j].low], in[taps[j].high]);
            }
        }
    });
}

const HostKernels kRegistered(warp);

}  // namespace
}  // namespace nerv::host
