// getrs for many right-hand sides, each in a SIMD lane. OpenBLAS solves the blocks on the diagonal with scalar code,
// and those are most of a small system.
#pragma once

#include "kernels/factorizations.h"

namespace nerv::host {

bool suits_substitution(const kernels::LuSolve& kernel);
void substitute(const kernels::LuSolve& kernel);

}  // namespace nerv::host
