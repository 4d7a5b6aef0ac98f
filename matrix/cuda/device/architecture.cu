// What only nvcc knows about the build.
#include <algorithm>

#include "cuda/device/architecture.h"
#include "cuda/device/runtime.h"

namespace nerv::cuda {

int oldest_architecture() { return std::min({__CUDA_ARCH_LIST__}) / 10; }

int device_architecture() {
    return 10 * device_limit(cudaDevAttrComputeCapabilityMajor) + device_limit(cudaDevAttrComputeCapabilityMinor);
}

int usable_architecture() { return std::min(device_architecture(), std::max({__CUDA_ARCH_LIST__}) / 10); }

}  // namespace nerv::cuda
