#include "kernels/beams.h"

#include <cstring>

#include "core/kernel.h"

namespace nerv::host {
namespace {

void extend_beams(const kernels::ExtendBeams& kernel) {
    for (int window = 0; window < kernel.progress.nrow; ++window) kernel.extend(window);
}

void put_rows(const kernels::PutRows& kernel) {
    const View& in = kernel.in;
    for (Index i = 0; i < in.nrow; ++i) {
        if (!kernel.has_place(i)) continue;
        std::memcpy(kernel.cache.address(kernel.places[i], 0), in.address(i, 0), in.ncol * size_of(in.type));
    }
}

void follow_parents(const kernels::FollowParents& kernel) {
    const View& caches = kernel.caches;
    for (Index number = 0; number < caches.nrow / kernel.capacity; ++number) {
        const auto [to, from, nrow] = kernel.move(number);
        for (Index i = 0; i < nrow; ++i)
            std::memcpy(caches.address(to + i, 0), caches.address(from + i, 0), caches.ncol * size_of(caches.type));
    }
}

const HostKernels kRegistered(extend_beams, put_rows, follow_parents);

}  // namespace
}  // namespace nerv::host
