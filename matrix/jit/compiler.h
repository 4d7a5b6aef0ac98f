// CUDA source to machine code, through NVRTC and a cache on disk. None of this needs a GPU.
#pragma once

#include <string>

namespace nerv::jit {

inline constexpr int kHopper = 90;

/// Whether NVRTC is at hand, and knows an architecture such as 90. It is loaded on the first call.
bool can_compile(int architecture);

/// The cubin of a source that may include jit/prelude.cuh. Threads may call this side by side.
std::string compile(const std::string& source, int architecture);

}  // namespace nerv::jit
