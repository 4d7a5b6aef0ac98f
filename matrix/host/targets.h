// Include this before any Highway header. A file of SIMD kernels starts:
//
//     #include "host/targets.h"
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "host/this_file.cc"
//     #include <hwy/foreach_target.h>
//     #include "host/math.h"
#pragma once

// On x86 (the low 15 bits), kernels are compiled for AVX-512, AVX2 and the baseline (bit 14 in later Highways) only.
// Each further target costs build time and gains little. Arm uses NEON, because SVE's vectors cannot lie in arrays.
#define HWY_DISABLED_TARGETS ((0x3FFFLL & ~(HWY_AVX3 | HWY_AVX2)) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// What math.h and the formulas use must be seen before the first instruction set is switched on.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "core/convert.h"

namespace nerv::host {

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512, amx };

/// The latest that the processor has, and that NERV_SIMD allows.
InstructionSet instruction_set() noexcept;

/// A version that was not compiled is null.
template <class Function>
Function* best_of(Function* baseline, std::type_identity_t<Function*> avx2,
                  std::type_identity_t<Function*> avx512) noexcept {
    const InstructionSet widest = instruction_set();
    if (avx512 != nullptr && widest >= InstructionSet::avx512) return avx512;
    return avx2 != nullptr && widest != InstructionSet::baseline ? avx2 : baseline;
}

}  // namespace nerv::host

/// The best version of a kernel. Highway's own dispatch needs its shared library, which calibrates a timer as it loads
/// and would make nerv a third slower to start.
#define NERV_DISPATCH(kernel) best_of(&HWY_STATIC_DISPATCH(kernel), HWY_CHOOSE_AVX2(kernel), HWY_CHOOSE_AVX3(kernel))
