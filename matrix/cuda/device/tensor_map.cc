#include "cuda/device/tensor_map.h"

#include <algorithm>

#include "core/library.h"
#include "cuda/device/runtime.h"

namespace nerv::cuda {

bool suits_wide_copies(const View& view) {
    return view.alignment() >= 16 && std::max({view.nrow, view.ncol, view.stride}) <= Index{1} << 30;
}

CUtensorMap tensor_map(const View& view, Box box) {
    // The module does not link to the driver, so that it loads on a machine without one.
    static auto* const encode =
        SharedLibrary("libcuda.so.1").function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    const cuuint64_t sizes[] = {static_cast<cuuint64_t>(view.ncol), static_cast<cuuint64_t>(view.nrow)};
    const cuuint64_t pitch = view.stride * size_of(view.type);
    const cuuint32_t box_sizes[] = {static_cast<cuuint32_t>(box.cols), static_cast<cuuint32_t>(box.rows)};
    const cuuint32_t steps[] = {1, 1};
    const auto type = view.type == Type::Float ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    CUtensorMap map;
    const CUresult status =
        encode(&map, type, 2, view.data, sizes, &pitch, box_sizes, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
               box.swizzled ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS) fail("CUDA cannot describe a matrix to its copy engine: error ", int{status});
    return map;
}

}  // namespace nerv::cuda
