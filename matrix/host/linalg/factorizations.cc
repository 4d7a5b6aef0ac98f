// LU, Cholesky and QR.
#include "core/kernel.h"
#include "host/linalg/elimination.h"
#include "host/linalg/lapack.h"
#include "host/linalg/substitution.h"

namespace nerv::host::lapack {
namespace {

void lu(const kernels::Lu& kernel) {
    if (suits_elimination(kernel)) return eliminate(kernel);
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        call<T>("getrf", kernel.status.row<int>(0), a.nrow, a.ncol, a.data, a.stride, kernel.pivots.data);
    });
}

void lu_solve(const kernels::LuSolve& kernel) {
    if (suits_substitution(kernel)) return substitute(kernel);
    with_real(kernel.lu.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.lu);
        const ColumnMajor<T> b(kernel.rows);
        call<T>("getrs", kernel.status.row<int>(0), kernel.transposed ? 'N' : 'T', a.nrow, b.ncol, a.data, a.stride,
                kernel.pivots.data, b.data, b.stride);
    });
}

void cholesky(const kernels::Cholesky& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        call<T>("potrf", kernel.status.row<int>(0), 'L', a.nrow, a.data, a.stride);
    });
}

void reflect(const kernels::Reflect& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        with_workspace<T>([&](T* work, int length) {
            call<T>("geqrf", kernel.status.row<int>(0), a.nrow, a.ncol, a.data, a.stride, kernel.scales.data, work,
                    length);
        });
    });
}

void form_q(const kernels::FormQ& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        with_workspace<T>([&](T* work, int length) {
            call<T>("orgqr", kernel.status.row<int>(0), a.nrow, a.ncol, a.ncol, a.data, a.stride, kernel.scales.data,
                    work, length);
        });
    });
}

const HostKernels kRegistered(lu, lu_solve, cholesky, reflect, form_q);

}  // namespace
}  // namespace nerv::host::lapack
