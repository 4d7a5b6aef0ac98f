#pragma once

namespace nerv::cuda {

/// The compute capability of the active GPU, such as 90.
int device_architecture();

/// The active GPU's compute capability, such as 75, or the newest that the kernels were compiled for if that is lower.
int usable_architecture();

}  // namespace nerv::cuda
