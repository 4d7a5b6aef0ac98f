// Blocks that run at once, and pass each other values at every step of a loop, through global memory.
//
// A barrier would cost a fence and two more trips to memory. Instead every word bears a stamp, and its reader loads it
// until the stamp is that of its step. Two boxes take turns, and the stamp flips each time a box is used again. That is
// safe if at each step every block reads from every other of its team, since none can then get two steps ahead.
#pragma once

#include "cuda/launch.cuh"

// Accesses that other multiprocessors see. Older GPUs have only the second spelling.
#if __CUDA_ARCH__ >= 700
#define NERV_COHERENT "relaxed.gpu"
#else
#define NERV_COHERENT "volatile"
#endif

namespace nerv::cuda {

/// Keeps values in registers. Otherwise the compiler works them out again at each use, and that delays the team.
template <class... Integers>
__device__ __forceinline__ void pin(Integers&... values) {
    const auto one = [](auto& value) { asm volatile("" : "+r"(value)); };
    (one(values), ...);
}

/// The boxes of the teams of one launch. A team is a row of the grid.
struct Mail {
    unsigned* words;  ///< zeros at the start
    int box_words;
    int first_team;
};

/// One thread's place in its team's boxes, whose stamp is `kStampBit` of each word.
template <unsigned kStampBit>
class Pigeonhole {
public:
    __device__ Pigeonhole(const Mail& mail, unsigned place)
        : at_(mail.words + 2 * blockIdx.y * mail.box_words + place), box_words_(mail.box_words) {
        // Otherwise the compiler works the address out again at each use, where every cycle delays the team.
        asm volatile("" : "+l"(at_));
    }

    __device__ void send(int step, unsigned word) const {
        asm volatile("st." NERV_COHERENT ".global.u32 [%0], %1;"
                     :
                     : "l"(box(step)), "r"(stamped(word, step))
                     : "memory");
    }

    __device__ void send(int step, const uint2& two) const {
        asm volatile("st." NERV_COHERENT ".global.v2.u32 [%0], {%1,%2};"
                     :
                     : "l"(box(step)), "r"(stamped(two.x, step)), "r"(stamped(two.y, step))
                     : "memory");
    }

    __device__ void send(int step, int offset, const uint4& four) const {
        asm volatile("st." NERV_COHERENT ".global.v4.u32 [%0], {%1,%2,%3,%4};"
                     :
                     : "l"(box(step) + offset), "r"(stamped(four.x, step)), "r"(stamped(four.y, step)),
                       "r"(stamped(four.z, step)), "r"(stamped(four.w, step))
                     : "memory");
    }

    /// Waits for four words at each of `count` places, and gives them with the stamp's bit cleared. The other parts are
    /// zeros. Should the mail never come, the kernel fails after some seconds. The whole warp must call this.
    template <int kParts>
    __device__ __forceinline__ void receive(uint4 (&parts)[kParts], int step, int apart, int count) const {
        const unsigned* from = box(step);
        const unsigned due = stamp(step);
#pragma unroll
        for (uint4& part : parts) part = {due, due, due, due};
        for (int tries = 0;; ++tries) {
#pragma unroll
            for (int k = 0; k < kParts; ++k) {
                if (k < count) parts[k] = read(from + k * apart);
            }
            unsigned stale = 0;
#pragma unroll
            for (const uint4& part : parts) stale |= (part.x ^ due) | (part.y ^ due) | (part.z ^ due) | (part.w ^ due);
            // Keeps this one test, not a chain of one for each word.
            asm volatile("" : "+r"(stale));
            if ((stale & kStampBit) == 0) break;
            if (tries == kMostTries) __trap();
        }
        __syncwarp();
#pragma unroll
        for (uint4& part : parts) part = {part.x ^ due, part.y ^ due, part.z ^ due, part.w ^ due};
    }

    /// As `receive`, for so many parts that only the late ones are worth loading again. `wanted` has a bit for each.
    template <int kParts>
    __device__ __forceinline__ void collect(uint4 (&parts)[kParts], int step, int offset, int apart,
                                            unsigned wanted) const {
        const unsigned* from = box(step) + offset;
        asm volatile("" : "+l"(from));
        const unsigned due = stamp(step);
        // Subtracting the due stamp leaves its bit set only in a late word. Sums issue twice as fast as exclusive ors.
        const auto add = [&](unsigned amount) {
#pragma unroll
            for (uint4& part : parts) {
                part = {part.x + amount, part.y + amount, part.z + amount, part.w + amount};
            }
        };
        const auto is_late = [](const uint4& part) { return (part.x | part.y | part.z | part.w) & kStampBit; };
#pragma unroll
        for (uint4& part : parts) part = {due, due, due, due};
        for (int tries = 0;; ++tries) {
#pragma unroll
            for (int k = 0; k < kParts; ++k) {
                if ((wanted >> k & 1) != 0) parts[k] = read(from + k * apart);
            }
            add(0 - due);
            unsigned all = 0;
#pragma unroll
            for (const uint4& part : parts) all |= part.x | part.y | part.z | part.w;
            pin(all);
            if ((all & kStampBit) == 0) break;
            if (tries == kMostTries) __trap();
            wanted = 0;
#pragma unroll
            for (int k = 0; k < kParts; ++k) {
                if (is_late(parts[k]) != 0) wanted |= 1U << k;
            }
            add(due);
        }
        __syncwarp();
    }

private:
    static constexpr int kMostTries = 1 << 24;

    static __device__ unsigned stamp(int step) { return (step & 2) == 0 ? kStampBit : 0; }
    static __device__ unsigned stamped(unsigned word, int step) { return (word & ~kStampBit) | stamp(step); }
    __device__ unsigned* box(int step) const { return at_ + (step & 1) * box_words_; }

    static __device__ uint4 read(const unsigned* from) {
        uint4 four;
        asm volatile("ld." NERV_COHERENT ".global.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                     : "l"(from)
                     : "memory");
        return four;
    }

    unsigned* at_;
    int box_words_;
};

struct Teams {
    Index count, members, box_words;
    Index shared_bytes;  ///< that each block needs, beyond what its kernel declares
};

/// Runs as many teams at a time as have a multiprocessor for each block. The launch is cooperative, so they do run at
/// once. Returns false, having done nothing, if this GPU cannot run one team.
template <class Arguments>
bool start_teams(void (*kernel)(Arguments, Mail), const Teams& teams, const Arguments& arguments) {
    const Index at_once = std::min(teams.count, multiprocessor_count() / teams.members);
    if (device_limit(cudaDevAttrCooperativeLaunch) == 0 || at_once == 0 || teams.shared_bytes > shared_room(kernel)) {
        return false;
    }

    const Index words = 2 * at_once * teams.box_words;
    const Scratch<unsigned> boxes(words);
    cudaLaunchAttribute together{.id = cudaLaunchAttributeCooperative};
    together.val.cooperative = 1;
    for (Index first = 0; first < teams.count; first += at_once) {
        check(cudaMemsetAsync(boxes.get(), 0, words * sizeof(unsigned), active_stream()));
        const Index rows = std::min(at_once, teams.count - first);
        const dim3 grid(static_cast<unsigned>(teams.members), static_cast<unsigned>(rows));
        const Mail mail{boxes.get(), static_cast<int>(teams.box_words), static_cast<int>(first)};
        start_with(kernel, {grid, kThreads, teams.shared_bytes, &together}, arguments, mail);
    }
    return true;
}

}  // namespace nerv::cuda
