#include "cuda/launch.cuh"
#include "kernels/random.h"

namespace nerv::cuda {
namespace {

using kernels::Random;

// Box and Muller's transform of two uniform numbers.
__device__ double normal_at(const Random& kernel, Index place) {
    const kernels::Draw::Words words = kernel.draw.words(place);
    const double radius = sqrt(-2 * log(1 - kernels::unit_interval(words.low)));
    return kernel.offset + kernel.scale * radius * cospi(2 * kernels::unit_interval(words.high));
}

__global__ void draw_elements(const Random kernel) {
    const PackPlace<1> place(kernel.out);
    if (place.count == 0) return;
    const bool is_normal = kernel.distribution == Random::normal;
    kernel.out.set(place.row, place.col,
                   is_normal ? normal_at(kernel, thread_number()) : kernel.uniform_at(thread_number()));
}

void random(const Random& kernel) { start_each(draw_elements, kernel.out.size(), kernel); }

const CudaKernels kRegistered(random);

}  // namespace
}  // namespace nerv::cuda
