// While a thread captures a CUDA graph its GPU work is recorded, not run. What could not be replayed is refused.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace nerv {

struct Capture {
    std::uint64_t draws = 0;                     ///< the random draws recorded so far
    const std::uint64_t* draw_origin = nullptr;  ///< see kernels::Draw
    std::vector<std::shared_ptr<void>> discarded;
};

/// This thread's capture, or null.
Capture*& current_capture();

/// Raises "WHAT cannot be captured" during a capture.
void require_not_capturing(const char* what);

/// Drops a reference. During a capture that waits until the end, because releasing GPU memory is work on a stream.
void discard(std::shared_ptr<void> object);

}  // namespace nerv
