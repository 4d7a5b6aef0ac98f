// Describes matrices to the copy engine of sm_90 and later.
#pragma once

#include <cuda.h>

#include "core/view.h"

namespace nerv::cuda {

/// What one copy fetches. A swizzled box has rows of 128 bytes, laid out as warpgroup products read them.
struct Box {
    int rows, cols;
    bool swizzled;
};

/// Whether each row starts on 16 bytes, and places fit an int with room to spare.
bool suits_wide_copies(const View& view);

/// `view` holds BFloat16, or Float that is rounded to tf32 on the way.
CUtensorMap tensor_map(const View& view, Box box);

}  // namespace nerv::cuda
