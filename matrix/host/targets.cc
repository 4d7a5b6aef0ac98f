#include "host/targets.h"

#include <cstdlib>
#include <string_view>

namespace nerv::host {
namespace {

// The features that Highway compiles each target with. AVX2 with FMA implies F16C.
InstructionSet supported() {
#ifdef __x86_64__
    // Kernels are chosen while the library loads.
    __builtin_cpu_init();
    const bool has_avx2 =
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    const bool has_avx512 =
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    const bool has_amx = __builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8");
    if (has_avx2 && has_avx512 && has_amx) return InstructionSet::amx;
    if (has_avx2) return has_avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#endif
    return InstructionSet::baseline;
}

// NERV_SIMD=avx512, avx2 or none rules out the later ones, so that one machine can test them all.
InstructionSet allowed() {
    const char* setting = std::getenv("NERV_SIMD");
    const std::string_view widest = setting != nullptr ? setting : "";
    if (widest == "none") return InstructionSet::baseline;
    if (widest == "avx2") return InstructionSet::avx2;
    return widest == "avx512" ? InstructionSet::avx512 : InstructionSet::amx;
}

}  // namespace

InstructionSet instruction_set() noexcept {
    static const InstructionSet widest = std::min(supported(), allowed());
    return widest;
}

}  // namespace nerv::host
