// A warp takes a frame from samples to features in shared memory, so only those two cross device memory.
#include <algorithm>

#include "cuda/group.cuh"
#include "cuda/math.cuh"
#include "kernels/features.h"

namespace nerv::cuda {
namespace {

using kernels::Features;

// What a block gets on every GPU without asking for more.
constexpr Index kSharedBytes = 48 * 1024;
constexpr Index kMostWarps = kThreads / kWarp;

constexpr int kTeamSize = kWarp;
NERV_FORMULA int teammate() { return static_cast<int>(threadIdx.x); }
NERV_FORMULA void wait_for_team() { __syncwarp(); }
NERV_FORMULA void direction(float turns, float& cos, float& sin) { sincospif(2 * turns, &sin, &cos); }

NERV_FORMULA float team_sum(float x) {
    for (unsigned distance = kWarp / 2; distance > 0; distance /= 2) x += from_partner(x, distance);
    return x;
}

#include "kernels/features_formulas.h"

__device__ __forceinline__ void compute_row(const Features& kernel, Index row, float* memory) {
    const WorkAreas<float> work{memory, memory + kernel.work_size()};
    const Index number = kernel.batch.owner_of(row);
    const kernels::Utterance utterance = kernel.batch[number];
    const Index frame = row - utterance.first_row;
    load_frame<1>(kernel, utterance.in, frame, work.now);
    if (kernel.dither != 0) load_uniforms<1>(kernel, number, frame, work.next);
    const float* features = features_of_frame(kernel, work);
    for (int j = teammate(); j < kernel.width; j += kTeamSize) utterance.out.row<float>(frame)[j] = features[j];
}

__global__ void __launch_bounds__(kThreads) short_frames(const __grid_constant__ Features kernel) {
    extern __shared__ float2 shared[];
    const Index row = group_number();
    if (row < kernel.batch.rows) compute_row(kernel, row, &shared[threadIdx.y * kernel.work_size()].x);
}

// Frames too long for shared memory are worked on in `scratch`, by a grid small enough to bound its size.
__global__ void __launch_bounds__(kThreads) long_frames(const __grid_constant__ Features kernel, float* scratch) {
    for (Index row = group_number(); row < kernel.batch.rows; row += Index{gridDim.x} * blockDim.y) {
        compute_row(kernel, row, scratch + group_number() * 2 * kernel.work_size());
        wait_for_team();
    }
}

void features(const Features& kernel) {
    const Index floats_per_frame = 2 * kernel.work_size();
    const Index bytes_per_frame = floats_per_frame * Index{sizeof(float)};
    const auto warps = static_cast<unsigned>(std::min(kMostWarps, kSharedBytes / bytes_per_frame));
    if (warps > 0) {
        const Launch how{blocks_for(kernel.batch.rows, warps), {kWarp, warps}, warps * bytes_per_frame};
        return start_with(short_frames, how, kernel);
    }
    const unsigned blocks = std::min<unsigned>(blocks_for(kernel.batch.rows, kMostWarps), multiprocessor_count());
    const Scratch<float> scratch(blocks * kMostWarps * floats_per_frame);
    start(long_frames, blocks, {kWarp, kMostWarps}, kernel, scratch.get());
}

const CudaKernels kRegistered(features);

}  // namespace
}  // namespace nerv::cuda
