#include "core/kernel.h"

#include <map>
#include <mutex>
#include <string>

namespace nerv {

KernelSlots& kernel_slots(const char* name) noexcept {
    static std::mutex mutex;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): this runs as the library loads, where nobody could catch.
    static auto& slots = *new std::map<std::string, KernelSlots>;
    const std::scoped_lock lock(mutex);
    return slots[name];
}

}  // namespace nerv
