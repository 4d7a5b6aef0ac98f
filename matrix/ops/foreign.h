// Matrices in other people's memory, and ours in other people's hands.
#pragma once

#include "core/matrix.h"

struct DLManagedTensor;

namespace nerv::ops {

/// A matrix over memory that it never frees. It is an error if the memory is not where `on_host` says.
Matrix wrap(const View& memory, bool on_host, std::shared_ptr<void> owner = nullptr);

/// Shares `m` until the tensor's deleter is called. The work queued so far has finished when this returns.
DLManagedTensor* to_dlpack(const Matrix& m);

/// Takes the tensor over, unless it raises an error. Leading dimensions fold into rows.
Matrix from_dlpack(DLManagedTensor* tensor);

}  // namespace nerv::ops
