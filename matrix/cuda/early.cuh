// From sm_90 on, a kernel may be set up while the one before it still runs, which hides the gap between short kernels.
#pragma once

#include <algorithm>

#include "cuda/launch.cuh"

namespace nerv::cuda {

/// Code for an older GPU cannot wait, even when the driver compiles it anew for a later one.
inline constexpr bool kStartsEarly = std::min({__CUDA_ARCH_LIST__}) >= 900;

/// As `start_with`, for a kernel whose every thread calls `await_previous_kernel` before it writes or returns. Until
/// then several earlier kernels may be running, so it reads only what the host has waited for, or what it checks
/// afterwards.
template <class Kernel, class... Arguments>
void start_early(Kernel kernel, Launch how, const Arguments&... arguments) {
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    if (kStartsEarly && may_start_early()) how.attribute = &early;
    start_with(kernel, how, arguments...);
}

/// Lets the next kernel be set up, and waits until the last one's results can be read.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Has an address worked out here, and not where it is used. What comes before the wait costs a short kernel no time.
template <class T>
__device__ __forceinline__ T* settled(T* address) {
    asm volatile("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
    return address;
}

}  // namespace nerv::cuda
