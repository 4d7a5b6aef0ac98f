#pragma once

#include <optional>

#include "core/matrix.h"

namespace nerv::kernels {

/// Makes the products that are being captured on the current stream work in `room`, which is made if it is empty.
/// Graphs that never run at the same time can then share one, where each would keep tens of megabytes.
struct ShareWorkspace {
    std::optional<Matrix>* room;
};

}  // namespace nerv::kernels
