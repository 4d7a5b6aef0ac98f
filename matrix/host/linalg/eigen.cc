// Eigenvalues and singular values. Reflections reduce a matrix to two or three diagonals, LAPACK solves those, and the
// reflections are applied to the vectors. The last two steps gain little from OpenBLAS's threads at middling sizes. So
// there one thread solves while another multiplies out the reflections, and a product joins their results.
#include <omp.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "core/kernel.h"
#include "core/matrix.h"
#include "host/copy.h"
#include "host/linalg/householder.h"
#include "host/linalg/lapack.h"
#include "kernels/product.h"

namespace nerv::host::lapack {
namespace {

Index cache_bytes() {
    static const Index kBytes = std::max<Index>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 * kKiB);
    return kBytes;
}

Index bytes_of(const View& a) { return a.size() * size_of(a.type); }

// As `with_workspace`, for a routine that reduces `a`. OpenBLAS shares out even the tiniest products of a matrix and a
// vector, which is slower while the matrix lies in one core's cache. It follows OpenMP's setting for the calling
// thread.
template <class T, class Run>
void alone_if_cached(const View& a, const Run& run) {
    // As it loads, it must see all the threads.
    blas_library();
    const int threads = omp_get_max_threads();
    with_workspace<T>([&](T* work, int length) {
        if (bytes_of(a) <= cache_bytes()) omp_set_num_threads(1);
        run(work, length);
        omp_set_num_threads(threads);
    });
}

// Beyond this, LAPACK's blocked reductions on all the threads are the quicker.
bool suits_one_pass(const View& a) { return bytes_of(a) <= 2 * cache_bytes(); }

bool suits_two_threads(const View& a) {
    constexpr Index kLeastSide = 96;
    constexpr Index kMostSideTimesThreads = 4096;
    const Index threads = start_team();
    return threads > 1 && a.nrow >= kLeastSide && a.nrow * threads <= kMostSideTimesThreads;
}

template <class First, class Second>
void do_both(const View& a, const First& first, const Second& second) {
    if (!suits_two_threads(a)) return first(), second();
    require_room_for_second_blas_caller();
    run_tasks(2, [&](Index task) { task == 0 ? first() : second(); });
}

// The greatest magnitude, if `a` is best taken in steps. Only LAPACK's drivers rescale a matrix whose elements are
// extreme, or start a tall one with a QR.
template <class T>
std::optional<double> largest_if_in_steps(const View& a) {
    if (2 * a.ncol > 3 * a.nrow || !(suits_one_pass(a) || suits_two_threads(a))) return {};
    T largest = 0;
    for (Index i = 0; i < a.nrow; ++i) {
        const T* row = a.row<T>(i);
#pragma omp simd reduction(max : largest)
        for (Index j = 0; j < a.ncol; ++j) largest = std::max(largest, std::abs(row[j]));
    }
    if (largest > 1e-12 && largest < 1e12) return largest;
    return {};
}

Matrix unset(Type type, Index nrow, Index ncol) { return {kHost, type, nrow, ncol, Fill::none}; }

Matrix copy_of(const View& a) {
    Matrix copy = unset(a.type, a.nrow, a.ncol);
    copy_block(copy.view(), a);
    return copy;
}

void multiply(const View& out, const Matrix& a, const View& b) {
    launch(kHost, kernels::Product{out, a.view(), b, false, false, 1, 0});
}

template <class T>
void eigh_in_steps(const kernels::Eigh& kernel, double largest) {
    const Matrix reflections = copy_of(kernel.a);
    const Matrix vectors = reflections.like();
    const ColumnMajor<T> q(reflections.view());
    const ColumnMajor<T> z(vectors.view());
    const int n = q.nrow;
    std::vector<T> beside(n);
    std::vector<T> scales(n);
    std::vector<int> indices(3 + 5 * n);
    int info = 0;
    if (suits_one_pass(kernel.a)) {
        tridiagonalize({reflections.view(), kernel.values.data, beside.data(), scales.data(), nullptr, largest});
    } else {
        with_workspace<T>([&](T* work, int length) {
            call<T>("sytrd", &info, 'L', n, q.data, q.stride, kernel.values.data, beside.data(), scales.data(), work,
                    length);
        });
    }
    const auto solve = [&](T* work, int length) {
        call<T>("stedc", kernel.status.row<int>(0), 'I', n, kernel.values.data, beside.data(), z.data, z.stride, work,
                length, indices.data(), static_cast<int>(indices.size()));
    };
    const auto multiply_out = [&](T* work, int length) {
        call<T>("orgtr", &info, 'L', n, q.data, q.stride, scales.data(), work, length);
    };
    do_both(kernel.a, [&] { with_workspace<T>(solve); }, [&] { with_workspace<T>(multiply_out); });
    multiply(kernel.a, vectors, reflections.view());
}

template <class T>
void svd_in_steps(const kernels::Svd& kernel, double largest) {
    const ColumnMajor<T> a(kernel.a);
    const int n = a.ncol;
    std::vector<T> beside(n);
    std::vector<T> q_scales(n);
    std::vector<T> p_scales(n);
    int info = 0;
    if (suits_one_pass(kernel.a)) {
        bidiagonalize({kernel.a, kernel.values.data, beside.data(), q_scales.data(), p_scales.data(), largest});
    } else {
        with_workspace<T>([&](T* work, int length) {
            call<T>("gebrd", &info, a.nrow, n, a.data, a.stride, kernel.values.data, beside.data(), q_scales.data(),
                    p_scales.data(), work, length);
        });
    }
    const Matrix row_reflections = copy_of(kernel.a.block(0, 0, n, n));
    const Matrix u_of_diagonals = row_reflections.like();
    const Matrix vt_of_diagonals = row_reflections.like();
    const Matrix room = unset(kernel.a.type, 1, Index{n} * (3 * n + 4));
    const auto solve = [&] {
        const ColumnMajor<T> u(u_of_diagonals.view());
        const ColumnMajor<T> vt(vt_of_diagonals.view());
        std::vector<int> indices(8 * n);
        call<T>("bdsdc", kernel.status.row<int>(0), 'U', 'I', n, kernel.values.data, beside.data(), u.data, u.stride,
                vt.data, vt.stride, T{0}, 0, room.view().data, indices.data());
    };
    const auto multiply_out = [&](char which, const View& reflections, int count, const std::vector<T>& scales) {
        const ColumnMajor<T> m(reflections);
        with_workspace<T>([&](T* work, int length) {
            call<T>("orgbr", &info, which, m.nrow, n, count, m.data, m.stride, scales.data(), work, length);
        });
    };
    do_both(kernel.a, solve, [&] {
        multiply_out('Q', kernel.a, n, q_scales);
        multiply_out('P', row_reflections.view(), a.nrow, p_scales);
    });
    multiply(kernel.right, u_of_diagonals, kernel.a);
    multiply(kernel.left, row_reflections, vt_of_diagonals.view());
}

void eigh(const kernels::Eigh& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        if (const auto largest = largest_if_in_steps<T>(kernel.a)) return eigh_in_steps<T>(kernel, *largest);
        const ColumnMajor<T> a(kernel.a);
        // Past this LAPACK's own count of the room that it needs overflows.
        if (a.nrow > 32000) fail(kTooLarge);
        std::vector<int> indices(3 + 5 * a.nrow);
        alone_if_cached<T>(kernel.a, [&](T* work, int length) {
            call<T>("syevd", kernel.status.row<int>(0), 'V', 'L', a.nrow, a.data, a.stride, kernel.values.data, work,
                    length, indices.data(), static_cast<int>(indices.size()));
        });
    });
}

void svd(const kernels::Svd& kernel) {
    with_real(kernel.a.type, [&]<class T>() {
        if (const auto largest = largest_if_in_steps<T>(kernel.a)) return svd_in_steps<T>(kernel, *largest);
        const ColumnMajor<T> a(kernel.a);
        const ColumnMajor<T> u(kernel.right);
        const ColumnMajor<T> vt(kernel.left);
        if (a.ncol > 23000) fail(kTooLarge);
        std::vector<int> indices(8 * a.ncol);
        alone_if_cached<T>(kernel.a, [&](T* work, int length) {
            call<T>("gesdd", kernel.status.row<int>(0), 'S', a.nrow, a.ncol, a.data, a.stride, kernel.values.data,
                    u.data, u.stride, vt.data, vt.stride, work, length, indices.data());
        });
    });
}

const HostKernels kRegistered(eigh, svd);

}  // namespace
}  // namespace nerv::host::lapack
