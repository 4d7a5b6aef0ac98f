#include "core/capture.h"

#include "core/error.h"

namespace nerv {

Capture*& current_capture() {
    thread_local Capture* capture = nullptr;
    return capture;
}

void require_not_capturing(const char* what) {
    if (current_capture() == nullptr) return;
    fail(what, " cannot be captured, since a graph replays only work that is queued on the GPU; do it before or after");
}

void discard(std::shared_ptr<void> object) {
    if (Capture* capture = current_capture()) capture->discarded.push_back(std::move(object));
}

}  // namespace nerv
