// Calls to LAPACK, from the OpenBLAS library.
#pragma once

#include <cmath>
#include <memory>
#include <string>

#include "host/products/blas.h"
#include "kernels/factorizations.h"

namespace nerv::host::lapack {

using kernels::ColumnMajor;
using kernels::with_real;

inline constexpr const char* kTooLarge = "the matrix is too large for LAPACK's 32-bit workspace";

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
void call(const char* routine, int* info, const Arguments&... arguments) {
    using Routine = void(decltype(address_of(arguments))..., int*, std::size_t, std::size_t);
    const std::string name = std::string(sizeof(T) == 4 ? "s" : "d") + routine + "_";
    blas_library().function<Routine>(name.c_str())(address_of(arguments)..., info, 1, 1);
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

}  // namespace nerv::host::lapack
