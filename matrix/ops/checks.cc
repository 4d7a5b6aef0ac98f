#include "ops/checks.h"

namespace nerv::ops {
namespace {

[[noreturn]] void fail_mismatch(const Matrix& a, const Matrix& b, const char* what, Type wanted) {
    fail(a, " and ", b, " differ in ", what, "; convert with m:to(nerv.", class_name(a.device(), wanted), ")");
}

}  // namespace

void require_floating(const Matrix& m) {
    if (is_floating(m.type())) return;
    fail("needs a floating type, not ", m, "; convert with m:to(nerv.", class_name(m.device(), Type::Float), ")");
}

void require_same_device(const Matrix& a, const Matrix& b) {
    if (a.device() != b.device()) fail_mismatch(a, b, "device", b.type());
}

void require_alike(const Matrix& a, const Matrix& b) {
    if (a.device() != b.device()) fail_mismatch(a, b, "device", a.type());
    if (a.type() != b.type()) fail_mismatch(a, b, "element type", a.type());
}

void require_result_shape(const Matrix& out, Index nrow, Index ncol, const Matrix& in) {
    if (out.nrow() == nrow && out.ncol() == ncol) return;
    fail("the result for ", in, " is ", nrow, "x", ncol, ", but the destination is ", out);
}

Index count_indices(const Matrix& index) {
    if (index.nrow() > 1 && index.ncol() > 1) fail("indices must be a row or a column, not ", index);
    return index.size();
}

kernels::Indices as_indices(const Matrix& index, Index count, Index limit, const Matrix& user, const char* op) {
    require_same_device(user, index);
    if (count_indices(index) != count) fail(user, " needs ", count, " indices, not ", index);
    return {index.view().data, count, index.nrow() == 1 ? 1 : index.stride(), index.type(), limit, op};
}

}  // namespace nerv::ops
