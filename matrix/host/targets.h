// Include this before any Highway header. A file of SIMD kernels starts:
//
//     #include "host/targets.h"
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "host/this_file.cc"
//     #include <hwy/foreach_target.h>
//     #include "host/math.h"
#pragma once

// On x86 (the low 15 bits), kernels are compiled for AVX-512, AVX2 and the baseline (bit 14 in later Highways) only.
// Each further target costs build time and gains little.
#define HWY_DISABLED_TARGETS (0x3FFFLL & ~(HWY_AVX3 | HWY_AVX2))

// What math.h and the formulas use must be seen before the first instruction set is switched on.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/convert.h"
