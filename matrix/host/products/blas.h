#pragma once

#include "core/library.h"

namespace nerv::host {

/// OpenBLAS. It is loaded on first use, because it takes longer to load than the rest of nerv.
const SharedLibrary& blas_library();

}  // namespace nerv::host
