#include "cuda/speech/frames.cuh"
#include "kernels/features.h"

namespace nerv::cuda {
namespace {

using kernels::Features;

NERV_FORMULA void direction(float turns, float& cos, float& sin) { sincospif(2 * turns, &sin, &cos); }

NERV_FORMULA float team_sum(float x) {
    return across_group(x, [](float a, float b) { return a + b; });
}

#include "kernels/features_formulas.h"

struct FeaturesOfFrame {
    static NERV_FORMULA void run(const Features& kernel, Index row, float* memory) {
        const WorkAreas<float> work{memory, memory + kernel.work_size()};
        const Index number = kernel.batch.owner_of(row);
        const kernels::Utterance utterance = kernel.batch[number];
        const Index frame = row - utterance.first_row;
        load_frame<1>(kernel, utterance.in, frame, work.now);
        if (kernel.dither != 0) load_uniforms<1>(kernel, number, frame, work.next);
        const float* features = features_of_frame(kernel, work);
        for (int j = teammate(); j < kernel.width; j += team_size()) utterance.out.row<float>(frame)[j] = features[j];
    }
};

void features(const Features& kernel) { start_frames<FeaturesOfFrame, float>(kernel, kernel.batch.rows); }

const CudaKernels kRegistered(features);

}  // namespace
}  // namespace nerv::cuda
