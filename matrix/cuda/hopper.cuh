// The instructions that only sm_90a has, or has first: barriers that count bytes, tile copies, and warpgroup products.
// NVRTC compiles this too.
#pragma once

#ifndef __CUDACC_RTC__
#include <cuda.h>

#include "cuda/launch.cuh"
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define NERV_CLUSTER(blocks) __cluster_dims__(blocks)
#else
#define NERV_CLUSTER(blocks)
#endif

namespace nerv::cuda::hopper {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kHasWarpgroups = true;
#else
inline constexpr bool kHasWarpgroups = false;
#endif
inline constexpr int kWarpgroup = 4 * kWarp;

__device__ inline unsigned shared_address(const void* pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// True for one thread of a warp that has stayed together.
__device__ inline bool is_elected() {
    unsigned elected = 0;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

/// Each phase ends when so many threads have arrived, and all the bytes that they announced.
class Barrier {
public:
    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    __device__ void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }

    /// Arrives at this barrier's counterpart in a block of the cluster.
    __device__ void arrive_in(unsigned block) {
        asm volatile(
            "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
            "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(shared_address(this)),
            "r"(block)
            : "memory");
    }

    /// Waits for the end of a phase. The first is 0.
    __device__ void wait(int phase) {
        for (;;) {
            unsigned ended = 0;
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                         : "=r"(ended)
                         : "r"(shared_address(this)), "r"(phase % 2)
                         : "memory");
            if (ended != 0) return;
        }
    }

private:
    std::uint64_t state_;
};

/// Lets the cluster's other blocks see the barriers that this thread has set up, after `wait_for_cluster`.
__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

/// Every thread of a cluster must arrive, and then wait. This orders no ordinary access to memory.
__device__ inline void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Starts copying a box of a matrix. Its bytes count towards `barrier`. What lies outside the matrix reads as 0.
__device__ inline void copy_box(void* to, const CUtensorMap& from, int row, int col, Barrier& barrier) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
            shared_address(to)),
        "l"(&from), "r"(col), "r"(row), "r"(shared_address(&barrier))
        : "memory");
}

/// The same, to that place and that barrier in each of a cluster's `blocks`.
__device__ inline void share_box(void* to, const CUtensorMap& from, int row, int col, Barrier& barrier, int blocks) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
        "l"(&from), "r"(col), "r"(row), "r"(shared_address(&barrier)),
        "h"(static_cast<std::uint16_t>((1 << blocks) - 1))
        : "memory");
}

/// A factor in shared memory, in swizzled rows of 128 bytes. A factor wider than that goes on `next_box` bytes later.
__device__ inline std::uint64_t describe(const void* start, std::uint64_t next_box = 16) {
    constexpr std::uint64_t kEightRows = 1024;
    constexpr std::uint64_t kSwizzled = std::uint64_t{1} << 62;
    return shared_address(start) % (1 << 18) / 16 | next_box / 16 << 16 | kEightRows / 16 << 32 | kSwizzled;
}

/// The description of the factor that starts so many times 16 bytes later.
__device__ inline std::uint64_t moved(std::uint64_t description, unsigned units) {
    return description >> 32 << 32 | (static_cast<unsigned>(description) + units);
}

// clang-format off
#define NERV_8(k) "+f"(at[k]), "+f"(at[k + 1]), "+f"(at[k + 2]), "+f"(at[k + 3]), \
                  "+f"(at[k + 4]), "+f"(at[k + 5]), "+f"(at[k + 6]), "+f"(at[k + 7])
#define NERV_64 NERV_8(0), NERV_8(8), NERV_8(16), NERV_8(24), NERV_8(32), NERV_8(40), NERV_8(48), NERV_8(56)
#define NERV_WGMMA(kind, factors) \
    "wgmma.mma_async.sync.aligned.m64n128" kind " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17," \
    "%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44," \
    "%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63}, " factors ";"
// clang-format on

/// A thread's share of a warpgroup's 64 x 128 sums. Each warp has 16 rows, and each thread a part of two of them.
struct Sums {
    float at[64] = {};

    /// Calls `add(part)` for each part. Their products run in the background until `wait`.
    template <int kParts = 4, class Add>
    __device__ void start(Add add) {
        pin();
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int part = 0; part < kParts; ++part) add(part);
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    }

    __device__ void wait() {
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        pin();
    }

    /// Waits for all but the products of the last `start`. The sums may not be read yet.
    __device__ void wait_for_earlier() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }

    /// Adds op(a) op(b), over a depth of 16.
    template <bool kTransposeA, bool kTransposeB>
    __device__ void add_bf16(std::uint64_t a, std::uint64_t b) {
        asm volatile(NERV_WGMMA("k16.f32.bf16.bf16", "%64, %65, 1, 1, 1, %66, %67")
                     : NERV_64
                     : "l"(a), "l"(b), "n"(int{kTransposeA}), "n"(int{!kTransposeB}));
    }

    /// Adds a b', for 8 columns of each. Thread t gives column t % 4 of its two rows of a, and then column t % 4 + 4.
    __device__ void add_tf32(const std::uint32_t (&a)[4], std::uint64_t b) {
        asm volatile(NERV_WGMMA("k8.f32.tf32.tf32", "{%64,%65,%66,%67}, %68, 1, 1, 1")
                     : NERV_64
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
    }

    /// Calls `visit(which, col, pair)` for each two neighbouring sums in this thread's first and second row.
    template <class Visit>
    __device__ void each_pair(Visit visit) const {
#pragma unroll
        for (int k = 0; k < 64; k += 2) visit(k / 2 % 2, k / 4 * 8 + threadIdx.x % 4 * 2, float2{at[k], at[k + 1]});
    }

private:
    // Keeps the compiler from moving a use of the sums across this point.
    __device__ void pin() {
#pragma unroll
        for (float& sum : at) asm volatile("" : "+f"(sum)::"memory");
    }
};

#undef NERV_WGMMA
#undef NERV_64
#undef NERV_8

}  // namespace nerv::cuda::hopper
