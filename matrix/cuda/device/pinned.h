// Pinned host memory. Its copies do not block; instead the host waits for them when it next touches that memory.
#pragma once

#include "core/matrix.h"

namespace nerv::cuda {

std::shared_ptr<Block> allocate_pinned_memory(Index bytes);

/// Frees the pinned memory that is kept for reuse.
void trim_pinned_memory();

/// Queues a pitched copy between a pinned matrix and a GPU matrix of one type and shape.
void transfer(const Matrix& dst, const Matrix& src);

}  // namespace nerv::cuda
