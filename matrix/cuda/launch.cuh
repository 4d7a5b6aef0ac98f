// Launching kernels, and moving elements 16 bytes at a time.
#pragma once

#include <cuda_runtime.h>

#include "core/kernel.h"
#include "core/view.h"
#include "cuda/device/runtime.h"

namespace nerv::cuda {

inline constexpr int kThreads = 256;
inline constexpr int kWarp = 32;

template <class Kernel>
cudaFuncAttributes attributes_of(Kernel kernel) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel));
    return attributes;
}

/// The bytes of shared memory that a block can have, beyond what its kernel declares.
template <class Kernel>
Index shared_room(Kernel kernel) {
    return device_limit(cudaDevAttrMaxSharedMemoryPerBlockOptin) -
           static_cast<Index>(attributes_of(kernel).sharedSizeBytes);
}

struct Launch {
    dim3 grid, block;
    Index shared_bytes = 0;  ///< that each block needs, beyond what its kernel declares
    cudaLaunchAttribute* attribute = nullptr;
};

/// Queues a kernel on the current stream.
template <class... Parameters, class... Arguments>
void start_with(void (*kernel)(Parameters...), const Launch& how, const Arguments&... arguments) {
    const auto bytes = static_cast<int>(how.shared_bytes);
    if (bytes > 0 && bytes > attributes_of(kernel).maxDynamicSharedSizeBytes) {
        // Always to the most, so that no thread lowers what another relies on.
        const auto most = static_cast<int>(shared_room(kernel));
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
    }
    const cudaLaunchConfig_t config{.gridDim = how.grid,
                                    .blockDim = how.block,
                                    .dynamicSmemBytes = static_cast<std::size_t>(bytes),
                                    .stream = active_stream(),
                                    .attrs = how.attribute,
                                    .numAttrs = how.attribute == nullptr ? 0U : 1U};
    check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <class Kernel, class... Arguments>
void start(Kernel kernel, dim3 grid, dim3 block, const Arguments&... arguments) {
    start_with(kernel, {grid, block}, arguments...);
}

inline unsigned blocks_for(Index items, Index per_block) {
    const Index blocks = ceil_div(items, per_block);
    if (blocks > std::numeric_limits<int>::max()) fail("the matrix is too large for one kernel");
    return static_cast<unsigned>(blocks);
}

/// Queues a kernel with one thread for each of `count` items; `thread_number()` says which.
template <class Kernel, class... Arguments>
void start_each(Kernel kernel, Index count, const Arguments&... arguments) {
    start(kernel, blocks_for(count, kThreads), kThreads, arguments...);
}

__device__ inline Index thread_number() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Asks for memory to be brought into the L2 cache. It reads nothing, so it need not wait for an earlier kernel.
__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// The last of the utterances 0 to `count` for which `holds`, found by a whole warp.
template <class Holds>
__device__ __forceinline__ int last_utterance(int count, const Holds& holds) {
    int found = 0;
    for (int left = count; left > 0;) {
        const int step = (left + kWarp - 1) / kWarp;
        const int ahead = static_cast<int>(threadIdx.x % kWarp + 1) * step;
        const int passed = __popc(__ballot_sync(~0U, ahead <= left && holds(found + ahead))) * step;
        found += passed;
        left = min(step - 1, left - passed);
    }
    return found;
}

/// How many elements a thread moves at once. Sixteen one-byte elements would cost too many registers.
template <class T>
inline constexpr int kPackSize = sizeof(T) == 1 ? 8 : 16 / sizeof(T);

/// Stands for a count of elements where the caller knows that a whole pack lies there, aligned.
struct WholePack {};

template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
    T at[kSize];

    static __device__ Pack load(const T* from, WholePack /*count*/) { return *reinterpret_cast<const Pack*>(from); }

    /// `to` is in global memory. The compiler would split a plain assignment into one store for each element.
    __device__ void store(T* to, WholePack /*count*/) const {
        if constexpr (sizeof(Pack) == 16) {
            const auto [a, b, c, d] = std::bit_cast<uint4>(*this);
            asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");
        } else if constexpr (sizeof(Pack) == 8) {
            const auto [a, b] = std::bit_cast<uint2>(*this);
            asm volatile("st.global.v2.b32 [%0], {%1,%2};" ::"l"(to), "r"(a), "r"(b) : "memory");
        } else {
            *reinterpret_cast<Pack*>(to) = *this;
        }
    }

    static __device__ bool fits(const T* address, Index count) {
        return count >= kSize && reinterpret_cast<std::uintptr_t>(address) % alignof(Pack) == 0;
    }

    /// Reads up to `count` elements, in one access where the address allows.
    static __device__ Pack load(const T* from, Index count) {
        if (fits(from, count)) return load(from, WholePack{});
        Pack pack{};
#pragma unroll
        for (int k = 0; k < kSize; ++k) {
            if (k < count) pack.at[k] = from[k];
        }
        return pack;
    }

    __device__ void store(T* to, Index count) const {
        if (fits(to, count)) return store(to, WholePack{});
#pragma unroll
        for (int k = 0; k < kSize; ++k) {
            if (k < count) to[k] = at[k];
        }
    }
};

/// The elements that this thread takes, when a matrix is dealt out in packs of `kSize` along its rows.
template <int kSize>
struct PackPlace {
    Index row, col;
    Index count;  ///< the elements left in the row; 0 for a thread past the end

    static Index threads(const View& view) { return view.nrow * ceil_div(view.ncol, kSize); }

    __device__ explicit PackPlace(const View& view) {
        const Index packs = ceil_div(view.ncol, kSize);
        row = view.nrow == 1 ? 0 : thread_number() / packs;
        col = (thread_number() - row * packs) * kSize;
        count = row < view.nrow && col < view.ncol ? view.ncol - col : 0;
    }
};

}  // namespace nerv::cuda
