#include "kernels/product.h"

#include <cblas.h>

#include "core/kernel.h"
#include "core/matrix.h"
#include "host/products/blas.h"
#include "host/products/panels.h"
#include "host/targets.h"
#include "kernels/layout.h"

namespace nerv::host {
namespace {

blasint blas_size(Index size) {
    if (size > std::numeric_limits<blasint>::max()) fail("BLAS takes sizes and strides below 2^31, not ", size);
    return static_cast<blasint>(size);
}

template <class T, class Gemm>
void call_blas(const char* name, const kernels::Product& p) {
    static Gemm* const gemm = blas_library().function<Gemm>(name);
    const auto flag = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
    gemm(CblasRowMajor, flag(p.transpose_a), flag(p.transpose_b), blas_size(p.c.nrow), blas_size(p.c.ncol),
         blas_size(p.depth()), convert<T>(p.alpha), p.a.row<T>(0), blas_size(p.a.stride), p.b.row<T>(0),
         blas_size(p.b.stride), convert<T>(p.beta), p.c.row<T>(0), blas_size(p.c.stride));
}

Matrix as_float(const View& view) {
    Matrix wide(kHost, Type::Float, view.nrow, view.ncol, Fill::none);
    launch(kHost, kernels::Copy{wide.view(), view});
    return wide;
}

// BLAS clears the result and copies the left factor first, which can be most of a tall product with small weights.
bool suits_panels(const kernels::Product& p) {
    constexpr Index kLeastRows = 1024;
    constexpr Index kMostWeights = 512 * 512;
    const bool fills_panels = 8 * p.c.ncol >= 7 * round_up(p.c.ncol, kPanelWidth);
    return p.a.type == Type::Float && !p.transpose_a && p.alpha != 0 && p.beta == 0 && p.c.nrow >= kLeastRows &&
           p.b.size() <= kMostWeights && fills_panels && instruction_set() != InstructionSet::baseline;
}

void product(const kernels::Product& p) {
    if (suits_panels(p)) return pack_and_multiply(p.c, p.a, p.b, p.transpose_b, convert<float>(p.alpha));
    if (p.a.type == Type::Float) return call_blas<float, decltype(cblas_sgemm)>("cblas_sgemm", p);
    if (p.c.type == Type::Double) return call_blas<double, decltype(cblas_dgemm)>("cblas_dgemm", p);
    const Matrix c = as_float(p.c);
    const Matrix a = as_float(p.a);
    const Matrix b = as_float(p.b);
    product({c.view(), a.view(), b.view(), p.transpose_a, p.transpose_b, p.alpha, p.beta});
    launch(kHost, kernels::Copy{p.c, c.view()});
}

const HostKernels kRegistered(product);

}  // namespace
}  // namespace nerv::host
