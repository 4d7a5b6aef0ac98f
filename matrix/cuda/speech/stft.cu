#include "cuda/speech/frames.cuh"
#include "kernels/real.h"
#include "kernels/stft.h"

namespace nerv::cuda {
namespace {

#include "kernels/stft_formulas.h"

struct TransformFrame {
    template <class T>
    static NERV_FORMULA void run(const kernels::FrameSpectra& kernel, Index t, T* memory) {
        load_points(kernel, t, memory);
        store_results(kernel, t, spectrum_of<T, T>(kernel, {memory, memory + kernel.work_size()}));
    }
};

void frame_spectra(const kernels::FrameSpectra& kernel) {
    kernels::with_real(kernel.frames.type,
                       [&]<class T>() { start_frames<TransformFrame, T>(kernel, kernel.frames.nrow); });
}

template <class T>
__global__ void add_frames(const kernels::OverlapAdd kernel) {
    if (thread_number() < kernel.signal.nrow) kernel.add_up<T>(thread_number());
}

void overlap_add(const kernels::OverlapAdd& kernel) {
    kernels::with_real(kernel.signal.type, [&]<class T>() { start_each(add_frames<T>, kernel.signal.nrow, kernel); });
}

const CudaKernels kRegistered(frame_spectra, overlap_add);

}  // namespace
}  // namespace nerv::cuda
