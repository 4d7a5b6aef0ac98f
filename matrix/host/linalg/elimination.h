// LU at middling sizes, where OpenBLAS's spends as long in triangular systems and waiting as in products. LAPACK
// factors a panel of rows, and one pass takes that from each later row while the next panel is factored.
#pragma once

#include "kernels/factorizations.h"

namespace nerv::host {

bool suits_elimination(const kernels::Lu& kernel);

/// As getrf.
void eliminate(const kernels::Lu& kernel);

}  // namespace nerv::host
