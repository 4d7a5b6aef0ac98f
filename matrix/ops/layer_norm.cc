#include "ops/layer_norm.h"

#include "core/kernel.h"
#include "ops/checks.h"
#include "ops/copy.h"

namespace nerv::ops {

using kernels::LayerNorm;

void layer_norm(LayerNorm::Output output, const Matrix& out, const Matrix& in, const Matrix& gain, const Matrix& other,
                double epsilon) {
    if (in.type() != Type::Float && in.type() != Type::Double) fail("needs Float or Double, not ", in);
    require_alike(in, out);
    require_result_shape(out, in.nrow(), in.ncol(), in);
    const auto operand = [&](const Matrix& m, Index nrow) {
        require_alike(in, m);
        if (m.nrow() != nrow || m.ncol() != in.ncol()) fail(m, " does not go with ", in);
        return apart_from(m, out);
    };
    const Matrix x = operand(in, in.nrow());
    const Matrix factor = operand(gain, 1);
    const Matrix last = operand(other, output == LayerNorm::values ? 1 : in.nrow());
    if (!out.empty())
        launch(out.device(), LayerNorm{output, out.view(), x.view(), factor.view(), last.view(), epsilon});
}

}  // namespace nerv::ops
