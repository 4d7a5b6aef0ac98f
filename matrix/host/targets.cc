#include "host/targets.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <string_view>

namespace nerv::host {
namespace {

// NERV_SIMD=avx2 or none rules out the wider instruction sets, so that one machine can test them all.
bool limit_instruction_sets() noexcept {
    const char* setting = std::getenv("NERV_SIMD");
    const std::string_view widest = setting != nullptr ? setting : "";
    if (widest == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
    if (widest == "none") hwy::DisableTargets(2 * HWY_AVX2 - 1);
    return true;
}

const bool kLimited = limit_instruction_sets();

}  // namespace
}  // namespace nerv::host
