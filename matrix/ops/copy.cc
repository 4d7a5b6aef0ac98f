#include "ops/copy.h"

#include "core/kernel.h"
#include "kernels/layout.h"
#include "ops/elementwise.h"
#include "ops/transfer.h"

namespace nerv::ops {
namespace {

void copy_within_device(const Matrix& dst, const Matrix& src) {
    if (dst.same_elements(src)) return;
    const Matrix source = apart_from(src, dst);
    const View out = dst.view();
    const View in = source.view();
    const bool dense = out.contiguous() && in.contiguous();
    launch(dst.device(), dense ? kernels::Copy{out.flat(), in.flat()} : kernels::Copy{out, in});
}

void require_element(const Matrix& m, Index i, Index j) {
    if (i < 0 || i >= m.nrow() || j < 0 || j >= m.ncol()) fail("element (", i, ", ", j, ") is not within ", m);
}

Matrix element(const Matrix& m, Index i, Index j) { return m.rows(i, i + 1).cols(j, j + 1); }

}  // namespace

void copy(const Matrix& dst, const Matrix& src) {
    if (!dst.same_shape(src)) fail("cannot copy ", src, " to ", dst, ": the shapes differ");
    if (dst.empty()) return;
    if (dst.device() == src.device()) return copy_within_device(dst, src);
    require_not_capturing("a copy or a read between the host and the GPU");
    if (dst.device().is_host()) return download(dst, src);
    // Between two GPUs the copy goes through the host, which needs no peer access.
    upload(dst, brought_to(src, kHost, src.type()));
}

Matrix copy_as(const Matrix& src, Device device, Type type) {
    Matrix result(device, type, src.nrow(), src.ncol(), Fill::none);
    copy(result, src);
    return result;
}

Matrix clone(const Matrix& src) { return copy_as(src, src.device(), src.type()); }

Matrix brought_to(const Matrix& src, Device device, Type type) {
    return src.device() == device && src.type() == type ? src : copy_as(src, device, type);
}

Matrix apart_from(const Matrix& in, const Matrix& out) { return in.overlaps(out) ? clone(in) : in; }

double get(const Matrix& m, Index i, Index j) {
    require_element(m, i, j);
    if (m.device().is_host()) return m.view().get<double>(i, j);
    return copy_as(element(m, i, j), kHost, m.type()).view().get<double>(0, 0);
}

void set(const Matrix& m, Index i, Index j, double value) {
    require_element(m, i, j);
    if (m.device().is_host()) return m.view().set(i, j, value);
    fill(element(m, i, j), value);
}

}  // namespace nerv::ops
