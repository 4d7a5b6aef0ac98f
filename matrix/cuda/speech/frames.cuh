// A team takes a frame, and works on it in shared memory, so that only its input and its result cross device memory. It
// is a warp, or for a long frame a block, since few of those fit a multiprocessor.
#pragma once

#include <algorithm>

#include "cuda/group.cuh"
#include "cuda/math.cuh"

namespace nerv::cuda {

NERV_FORMULA int team_size() { return static_cast<int>(blockDim.x); }
NERV_FORMULA int teammate() { return static_cast<int>(threadIdx.x); }
NERV_FORMULA void wait_for_team() { team_size() == kWarp ? __syncwarp() : __syncthreads(); }

template <class Work, class Kernel, class T>
__global__ void __launch_bounds__(kThreads) short_frames(const __grid_constant__ Kernel kernel, Index frames) {
    extern __shared__ double2 frame_memory[];
    T* memory = reinterpret_cast<T*>(frame_memory) + threadIdx.y * 2 * kernel.work_size();
    if (group_number() < frames) Work::run(kernel, group_number(), memory);
}

// Frames too long for shared memory are worked on in `scratch`, by a grid small enough to bound its size.
template <class Work, class Kernel, class T>
__global__ void __launch_bounds__(kThreads)
    long_frames(const __grid_constant__ Kernel kernel, Index frames, T* scratch) {
    for (Index frame = group_number(); frame < frames; frame += Index{gridDim.x} * blockDim.y) {
        Work::run(kernel, frame, scratch + group_number() * 2 * kernel.work_size());
        wait_for_team();
    }
}

/// Has a team call `Work::run(kernel, frame, memory)` for each frame, with room for `2 * kernel.work_size()` of T.
template <class Work, class T, class Kernel>
void start_frames(const Kernel& kernel, Index frames) {
    constexpr Index kUsualBytes = 48 * 1024;
    constexpr Index kValuesPerThread = 16;
    const Index values_per_frame = 2 * kernel.work_size();
    const Index bytes_per_frame = values_per_frame * Index{sizeof(T)};
    const auto team = static_cast<unsigned>(kernel.work_size() / kValuesPerThread);
    dim3 block = block_of_groups(std::bit_floor(std::max<unsigned>(team, kWarp)), kThreads);
    block.y = std::clamp<Index>(kUsualBytes / bytes_per_frame, 1, block.y);
    const Index bytes = block.y * bytes_per_frame;
    if (bytes <= shared_room(short_frames<Work, Kernel, T>)) {
        return start_with(short_frames<Work, Kernel, T>, {blocks_for(frames, block.y), block, bytes}, kernel, frames);
    }
    constexpr Index kMostScratchBytes = Index{1} << 30;
    const Index most = std::clamp<Index>(kMostScratchBytes / bytes, 1, Index{4} * multiprocessor_count());
    const unsigned blocks = std::min<unsigned>(blocks_for(frames, block.y), most);
    const Scratch<T> scratch(Index{blocks} * block.y * values_per_frame);
    start(long_frames<Work, Kernel, T>, blocks, block, kernel, frames, scratch.get());
}

}  // namespace nerv::cuda
