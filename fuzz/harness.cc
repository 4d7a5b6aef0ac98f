#include "harness.h"

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    nerv::io::tolerating_errors([&] { fuzz(std::string(data, data + size)); });
    return 0;
}
