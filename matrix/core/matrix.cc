#include "core/matrix.h"

#include <algorithm>
#include <ostream>

#include "core/capture.h"

namespace nerv {
namespace {

// Far above any real memory, and low enough that no index or byte count overflows.
constexpr Index kMaxElements = Index{1} << 48;

Index padded_stride(Device device, Type type, Index ncol) {
    if (device.is_host() || ncol <= 1 || ncol > kMaxElements) return ncol;
    // Tensor cores and wide loads need rows that start on 16 bytes. Long rows can afford whole cache lines.
    const Index alignment = ncol * size_of(type) < 1024 ? 16 : 128;
    return round_up(ncol, alignment / size_of(type));
}

std::shared_ptr<Block> allocate_rows(Device device, Type type, Index nrow, Index ncol, Fill fill) {
    return allocate(device, Matrix::extent(type, nrow, ncol, padded_stride(device, type, ncol)), fill);
}

void require_range(const char* what, Index first, Index stop, Index count, const Matrix& m) {
    if (first < 0 || stop < first || stop > count) fail(what, " [", first, ", ", stop, ") are not within ", m);
}

}  // namespace

Matrix::Matrix(Device device, Type type, Index nrow, Index ncol, Fill fill)
    : Matrix(device, allocate_rows(device, type, nrow, ncol, fill), type, nrow, ncol,
             padded_stride(device, type, ncol)) {}

Matrix::Matrix(Device device, std::shared_ptr<Block> block, Type type, Index nrow, Index ncol, Index stride,
               Index offset)
    : storage_(std::make_shared<Storage>(Storage{device, std::move(block)})),
      offset_(offset),
      nrow_(nrow),
      ncol_(ncol),
      stride_(stride),
      type_(type) {}

Matrix Matrix::packed(Device device, Type type, Index nrow, Index ncol, Fill fill) {
    return {device, allocate(device, extent(type, nrow, ncol, ncol), fill), type, nrow, ncol, ncol};
}

Matrix Matrix::pinned(Type type, Index nrow, Index ncol, Fill fill) {
    return {kHost, allocate_pinned(extent(type, nrow, ncol, ncol), fill), type, nrow, ncol, ncol};
}

Index Matrix::extent(Type type, Index nrow, Index ncol, Index stride) {
    if (nrow < 0 || ncol < 0) fail("a matrix cannot be ", nrow, "x", ncol, ": sizes must not be negative");
    if (stride < ncol) fail("a stride of ", stride, " is less than the ", ncol, " columns of a row");
    if (stride > kMaxElements || nrow > kMaxElements / std::max<Index>(stride, 1)) {
        fail("a matrix of ", nrow, "x", ncol, " is too large: the limit is 2^48 elements");
    }
    return nrow == 0 ? 0 : ((nrow - 1) * stride + ncol) * size_of(type);
}

Matrix Matrix::rows(Index first, Index stop) const {
    require_range("rows", first, stop, nrow_, *this);
    Matrix part = *this;
    part.offset_ += first * stride_ * size_of(type_);
    part.nrow_ = stop - first;
    return part;
}

Matrix Matrix::cols(Index first, Index stop) const {
    require_range("columns", first, stop, ncol_, *this);
    Matrix part = *this;
    part.offset_ += first * size_of(type_);
    part.ncol_ = stop - first;
    return part;
}

Matrix Matrix::reshaped(Index nrow, Index ncol) const {
    extent(type_, nrow, ncol, ncol);
    if (nrow * ncol != size() || !contiguous()) fail("cannot reshape ", *this, " to ", nrow, "x", ncol);
    Matrix other = *this;
    other.nrow_ = nrow;
    other.ncol_ = ncol;
    other.stride_ = ncol;
    return other;
}

void Matrix::free() const { discard(std::move(storage_->block)); }

// Addresses are compared, not storages, because wrapped memory may alias anything.
bool Matrix::overlaps(const Matrix& other) const {
    if (device() != other.device() || empty() || other.empty()) return false;
    View low = unordered_view();
    View high = other.unordered_view();
    if (std::less()(high.data, low.data)) std::swap(low, high);
    const auto gap =
        static_cast<Index>(reinterpret_cast<std::uintptr_t>(high.data) - reinterpret_cast<std::uintptr_t>(low.data));
    const Index pitch = low.stride * size_of(low.type);
    const Index width = low.ncol * size_of(low.type);
    if (gap >= (low.nrow - 1) * pitch + width) return false;
    if (high.nrow > 1 && high.stride * size_of(high.type) != pitch) return true;
    // The rows interleave, as two column ranges of one matrix do.
    return gap % pitch < width || gap % pitch + high.ncol * size_of(high.type) > pitch;
}

bool Matrix::same_elements(const Matrix& other) const {
    return device() == other.device() && type_ == other.type_ && same_shape(other) &&
           (stride_ == other.stride_ || nrow_ <= 1) && unordered_view().data == other.unordered_view().data;
}

std::ostream& operator<<(std::ostream& out, const Matrix& m) {
    out << class_name(m.device(), m.type()) << ' ' << m.nrow() << 'x' << m.ncol();
    return m.device().gpu > 0 ? out << " on GPU " << m.device().gpu : out;
}

std::string class_name(Device device, Type type) {
    return std::string(device.is_host() ? "MMatrix" : "CuMatrix") + name_of(type);
}

}  // namespace nerv
