#include "kernels/factorizations.h"

#include <cusolverDn.h>

#include <map>

#include "core/kernel.h"
#include "cuda/device/runtime.h"
#include "cuda/device/toolkit_library.h"

namespace nerv::cuda {
namespace {

using kernels::ColumnMajor;
using kernels::with_real;

template <class Function, class... Arguments>
void call(const char* name, const Arguments&... arguments) {
    static const SharedLibrary library = toolkit_library("libcusolver.so", CUSOLVER_VER_MAJOR);
    const cusolverStatus_t status = library.function<Function>(name)(arguments...);
    if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw OutOfMemory("CUDA is out of memory");
    if (status != CUSOLVER_STATUS_SUCCESS) fail(name, " failed with status ", static_cast<int>(status));
}

cusolverDnHandle_t solver() {
    require_not_capturing("a factorization");
    thread_local std::map<int, cusolverDnHandle_t> handles;
    cusolverDnHandle_t& handle = handles[active_device().gpu];
    if (handle == nullptr) call<decltype(cusolverDnCreate)>("cusolverDnCreate", &handle);
    call<decltype(cusolverDnSetStream)>("cusolverDnSetStream", handle, active_stream());
    return handle;
}

// Calls the routine for the element type T, with its arguments checked against cuSOLVER's header.
#define NERV_SOLVER(routine, ...)                                                                             \
    call<std::conditional_t<sizeof(T) == 4, decltype(cusolverDnS##routine), decltype(cusolverDnD##routine)>>( \
        sizeof(T) == 4 ? "cusolverDnS" #routine : "cusolverDnD" #routine, solver(), __VA_ARGS__)

void lu(const kernels::Lu& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        int length = 0;
        NERV_SOLVER(getrf_bufferSize, a.nrow, a.ncol, a.data, a.stride, &length);
        const Scratch<T> work(length);
        NERV_SOLVER(getrf, a.nrow, a.ncol, a.data, a.stride, work.get(), kernel.pivots.row<int>(0),
                    kernel.status.row<int>(0));
    });
}

void lu_solve(const kernels::LuSolve& kernel) {
    with_real(kernel.lu.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.lu);
        const ColumnMajor<T> b(kernel.rows);
        NERV_SOLVER(getrs, kernel.transposed ? CUBLAS_OP_N : CUBLAS_OP_T, a.nrow, b.ncol, a.data, a.stride,
                    kernel.pivots.row<int>(0), b.data, b.stride, kernel.status.row<int>(0));
    });
}

void cholesky(const kernels::Cholesky& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        int length = 0;
        NERV_SOLVER(potrf_bufferSize, CUBLAS_FILL_MODE_LOWER, a.nrow, a.data, a.stride, &length);
        const Scratch<T> work(length);
        NERV_SOLVER(potrf, CUBLAS_FILL_MODE_LOWER, a.nrow, a.data, a.stride, work.get(), length,
                    kernel.status.row<int>(0));
    });
}

void reflect(const kernels::Reflect& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        int length = 0;
        NERV_SOLVER(geqrf_bufferSize, a.nrow, a.ncol, a.data, a.stride, &length);
        const Scratch<T> work(length);
        NERV_SOLVER(geqrf, a.nrow, a.ncol, a.data, a.stride, kernel.scales.row<T>(0), work.get(), length,
                    kernel.status.row<int>(0));
    });
}

void form_q(const kernels::FormQ& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        const T* scales = kernel.scales.row<T>(0);
        int length = 0;
        NERV_SOLVER(orgqr_bufferSize, a.nrow, a.ncol, a.ncol, a.data, a.stride, scales, &length);
        const Scratch<T> work(length);
        NERV_SOLVER(orgqr, a.nrow, a.ncol, a.ncol, a.data, a.stride, scales, work.get(), length,
                    kernel.status.row<int>(0));
    });
}

void eigh(const kernels::Eigh& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        T* values = kernel.values.row<T>(0);
        int length = 0;
        NERV_SOLVER(syevd_bufferSize, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, a.nrow, a.data, a.stride,
                    values, &length);
        const Scratch<T> work(length);
        NERV_SOLVER(syevd, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, a.nrow, a.data, a.stride, values,
                    work.get(), length, kernel.status.row<int>(0));
    });
}

void svd(const kernels::Svd& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        const ColumnMajor<T> u(kernel.right);
        const ColumnMajor<T> vt(kernel.left);
        int length = 0;
        NERV_SOLVER(gesvd_bufferSize, a.nrow, a.ncol, &length);
        const Scratch<T> work(length);
        const Scratch<T> unconverged(a.ncol);
        NERV_SOLVER(gesvd, 'S', 'S', a.nrow, a.ncol, a.data, a.stride, kernel.values.row<T>(0), u.data, u.stride,
                    vt.data, vt.stride, work.get(), length, unconverged.get(), kernel.status.row<int>(0));
    });
}

#undef NERV_SOLVER

const CudaKernels kRegistered(lu, lu_solve, cholesky, reflect, form_q, eigh, svd);

}  // namespace
}  // namespace nerv::cuda
