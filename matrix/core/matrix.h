#pragma once

#include <iosfwd>
#include <memory>
#include <string>

#include "core/device.h"
#include "core/error.h"
#include "core/storage.h"
#include "core/view.h"

namespace nerv {

/// A row-major window on shared storage. Copying a Matrix copies the window, not the elements, so `const` says
/// nothing about them.
class Matrix {
public:
    /// Host rows are contiguous. GPU rows are padded, for wide loads and tensor cores.
    Matrix(Device device, Type type, Index nrow, Index ncol, Fill fill = Fill::zeros);

    /// A window `offset` bytes into `block`, which the caller has made large enough.
    Matrix(Device device, std::shared_ptr<Block> block, Type type, Index nrow, Index ncol, Index stride,
           Index offset = 0);

    /// A matrix without padding, on either device.
    static Matrix packed(Device device, Type type, Index nrow, Index ncol, Fill fill = Fill::none);
    static Matrix pinned(Type type, Index nrow, Index ncol, Fill fill = Fill::zeros);

    /// The bytes that a matrix of this layout spans. Refuses a negative or absurd one.
    static Index extent(Type type, Index nrow, Index ncol, Index stride);

    Device device() const { return storage_->device; }
    Type type() const { return type_; }
    Index nrow() const { return nrow_; }
    Index ncol() const { return ncol_; }
    Index stride() const { return stride_; }
    Index size() const { return nrow_ * ncol_; }
    bool empty() const { return nrow_ == 0 || ncol_ == 0; }
    bool contiguous() const { return stride_ == ncol_ || nrow_ <= 1; }
    bool same_shape(const Matrix& other) const { return nrow_ == other.nrow_ && ncol_ == other.ncol_; }

    /// The elements, ready to use: on the host at once, on a GPU by work on the current stream.
    View view() const {
        block()->use();
        return unordered_view();
    }

    /// The elements, for a caller that does its own ordering or only compares addresses.
    View unordered_view() const { return {block()->data() + offset_, nrow_, ncol_, stride_, type_}; }

    const std::shared_ptr<Block>& block() const {
        if (freed()) fail(*this, " has been freed");
        return storage_->block;
    }

    Matrix rows(Index first, Index stop) const;
    Matrix cols(Index first, Index stop) const;

    /// A contiguous matrix seen in another shape of the same size.
    Matrix reshaped(Index nrow, Index ncol) const;

    /// A new matrix on the same device, of the same type, with elements that are not set.
    Matrix like(Index nrow, Index ncol) const { return {device(), type_, nrow, ncol, Fill::none}; }
    Matrix like() const { return like(nrow_, ncol_); }

    bool overlaps(const Matrix& other) const;
    bool same_elements(const Matrix& other) const;

    /// Releases the storage now. Any later use of this matrix or its views is an error.
    void free() const;
    bool freed() const { return !storage_->block; }
    Index sharers() const { return storage_.use_count(); }

    /// Prints as "CuMatrixFloat 256x429".
    friend std::ostream& operator<<(std::ostream& out, const Matrix& m);

private:
    std::shared_ptr<Storage> storage_;
    Index offset_;
    Index nrow_;
    Index ncol_;
    Index stride_;
    Type type_;
};

/// "MMatrixFloat", "CuMatrixHalf" and so on.
std::string class_name(Device device, Type type);

}  // namespace nerv
