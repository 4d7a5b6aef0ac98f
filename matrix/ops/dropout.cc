#include "ops/dropout.h"

#include "core/kernel.h"
#include "kernels/dropout.h"
#include "ops/checks.h"
#include "ops/random.h"

namespace nerv::ops {

void dropout_mask(const Matrix& out, double rate, Index first_row) {
    require_floating(out);
    if (!(rate >= 0 && rate < 1)) fail("the rate must be at least 0 and below 1, not ", rate);
    const kernels::DropoutMask kernel{out.view(), next_draw(), first_row, static_cast<std::uint32_t>(rate * 0x1p32),
                                      1 / (1 - rate)};
    if (!out.empty()) launch(out.device(), kernel);
}

}  // namespace nerv::ops
