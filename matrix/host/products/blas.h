#pragma once

#include "core/library.h"

namespace nerv::host {

/// OpenBLAS. It is loaded on first use, because it takes longer to load than the rest of nerv.
const SharedLibrary& blas_library();

/// Call it before two threads use the library at once. The second takes a buffer of its own.
void require_room_for_second_blas_caller();

}  // namespace nerv::host
