#pragma once

#include "core/convert.h"

namespace nerv {

/// A matrix as a kernel sees it. It owns nothing.
struct View {
    void* data = nullptr;
    Index nrow = 0;
    Index ncol = 0;
    Index stride = 0;
    Type type = Type::Float;

    template <class T>
    NERV_SHARED T* row(Index i) const {
        return static_cast<T*>(data) + i * stride;
    }

    template <class To>
    NERV_SHARED To get(Index i, Index j) const {
        return load_as<To>(data, type, i * stride + j);
    }

    template <class From>
    NERV_SHARED void set(Index i, Index j, From value) const {
        store_as(data, type, i * stride + j, value);
    }

    NERV_SHARED Index size() const { return nrow * ncol; }
    bool contiguous() const { return stride == ncol || nrow <= 1; }

    /// The largest power of two, up to 256, that divides the address of every row.
    std::uint32_t alignment() const {
        const auto bits = reinterpret_cast<std::uintptr_t>(data) | (stride * size_of(type)) | 256;
        return static_cast<std::uint32_t>(bits & -bits);
    }

    std::byte* address(Index i, Index j) const {
        return static_cast<std::byte*>(data) + (i * stride + j) * size_of(type);
    }

    View block(Index i, Index j, Index rows, Index cols) const { return {address(i, j), rows, cols, stride, type}; }

    /// A contiguous view as one long row.
    View flat() const { return {data, 1, size(), size(), type}; }
};

}  // namespace nerv
