// From sm_90 on, a kernel may be set up while the one before it still runs, which hides the gap between short kernels.
#pragma once

#include <algorithm>

#include "cuda/launch.cuh"

namespace nerv::cuda {

/// Code for an older GPU cannot wait, even when the driver compiles it anew for a later one.
inline constexpr bool kStartsEarly = std::min({__CUDA_ARCH_LIST__}) >= 900;

/// As `start`, for a kernel whose every thread calls `await_previous_kernel` before it touches memory or returns.
template <class... Parameters, class... Arguments>
void start_early(void (*kernel)(Parameters...), dim3 grid, dim3 block, std::size_t shared_bytes,
                 const Arguments&... arguments) {
    if (shared_bytes > 0)
        check(
            cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)));
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{grid, block, shared_bytes, active_stream(), &early, kStartsEarly ? 1U : 0U};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Lets the next kernel be set up, and waits until the last one's results can be read.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace nerv::cuda
