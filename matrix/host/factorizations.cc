// LAPACK, from the OpenBLAS library.
#include "kernels/factorizations.h"

#include <cmath>
#include <string>
#include <vector>

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/products/blas.h"

namespace nerv::host {
namespace {

using kernels::ColumnMajor;
using kernels::with_real;

constexpr const char* kTooLarge = "the matrix is too large for LAPACK's 32-bit workspace";

// Fortran takes every argument by address.
template <class T>
const void* address_of(const T& value) {
    if constexpr (std::is_pointer_v<T>) {
        return value;
    } else {
        return &value;
    }
}

// After its arguments come `info`, and the lengths of up to two options, which are single letters.
template <class T, class... Arguments>
void call(const char* routine, const View& status, const Arguments&... arguments) {
    using Routine = void(decltype(address_of(arguments))..., int*, std::size_t, std::size_t);
    const std::string name = std::string(sizeof(T) == 4 ? "s" : "d") + routine + "_";
    blas_library().function<Routine>(name.c_str())(address_of(arguments)..., status.row<int>(0), 1, 1);
}

// Calls `run(work, length)` once to ask how much room it needs, and again with that.
template <class T, class Run>
void with_workspace(const Run& run) {
    T wanted = 0;
    run(&wanted, -1);
    // A float may have rounded the answer down. And syevd asks too little for blocked reflections in a small matrix.
    const double length = std::ceil(wanted * (1 + 1e-6)) + 16384;
    if (length > std::numeric_limits<int>::max()) fail(kTooLarge);
    const auto work = std::make_unique_for_overwrite<T[]>(static_cast<std::size_t>(length));
    run(work.get(), static_cast<int>(length));
}

// OpenBLAS shares out even the tiniest products of a symmetric matrix and a vector, which makes a small eigh three
// times as slow. Within a parallel region it keeps to one thread.
template <class Run>
void alone_if_small(Index side, const Run& run) {
    constexpr Index kLeastSharedSide = 256;
    run_tasks(side < kLeastSharedSide ? 2 : 1, [&](Index task) {
        if (task == 0) run();
    });
}

void lu(const kernels::Lu& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        call<T>("getrf", kernel.status, a.nrow, a.ncol, a.data, a.stride, kernel.pivots.data);
    });
}

void lu_solve(const kernels::LuSolve& kernel) {
    with_real(kernel.lu.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.lu);
        const ColumnMajor<T> b(kernel.rows);
        call<T>("getrs", kernel.status, kernel.transposed ? 'N' : 'T', a.nrow, b.ncol, a.data, a.stride,
                kernel.pivots.data, b.data, b.stride);
    });
}

void cholesky(const kernels::Cholesky& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        call<T>("potrf", kernel.status, 'L', a.nrow, a.data, a.stride);
    });
}

void reflect(const kernels::Reflect& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        with_workspace<T>([&](T* work, int length) {
            call<T>("geqrf", kernel.status, a.nrow, a.ncol, a.data, a.stride, kernel.scales.data, work, length);
        });
    });
}

void form_q(const kernels::FormQ& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        with_workspace<T>([&](T* work, int length) {
            call<T>("orgqr", kernel.status, a.nrow, a.ncol, a.ncol, a.data, a.stride, kernel.scales.data, work, length);
        });
    });
}

void eigh(const kernels::Eigh& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        // Past this LAPACK's own count of the room that it needs overflows.
        if (a.nrow > 32000) fail(kTooLarge);
        std::vector<int> indices(3 + 5 * a.nrow);
        with_workspace<T>([&](T* work, int length) {
            alone_if_small(a.nrow, [&] {
                call<T>("syevd", kernel.status, 'V', 'L', a.nrow, a.data, a.stride, kernel.values.data, work, length,
                        indices.data(), static_cast<int>(indices.size()));
            });
        });
    });
}

void svd(const kernels::Svd& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        const ColumnMajor<T> a(kernel.a);
        const ColumnMajor<T> u(kernel.right);
        const ColumnMajor<T> vt(kernel.left);
        if (a.ncol > 23000) fail(kTooLarge);
        std::vector<int> indices(8 * a.ncol);
        with_workspace<T>([&](T* work, int length) {
            call<T>("gesdd", kernel.status, 'S', a.nrow, a.ncol, a.data, a.stride, kernel.values.data, u.data, u.stride,
                    vt.data, vt.stride, work, length, indices.data());
        });
    });
}

const HostKernels kRegistered(lu, lu_solve, cholesky, reflect, form_q, eigh, svd);

}  // namespace
}  // namespace nerv::host
