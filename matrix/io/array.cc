#include "io/array.h"

#include <span>

#include "ops/copy.h"

namespace nerv::io {
namespace {

template <class T>
std::span<T> elements(const Matrix& packed) {
    return {packed.view().row<T>(0), static_cast<std::size_t>(packed.size())};
}

void reverse_bytes(const Matrix& packed) {
    with_bits(packed.type(), [&]<class Bits>() {
        for (Bits& x : elements<Bits>(packed)) {
            if constexpr (sizeof(Bits) == 2) x = __builtin_bswap16(x);
            if constexpr (sizeof(Bits) == 4) x = __builtin_bswap32(x);
            if constexpr (sizeof(Bits) == 8) x = __builtin_bswap64(x);
        }
    });
}

template <class Unsigned, class Wider>
Matrix widened(const Matrix& packed) {
    Matrix result = Matrix::packed(kHost, type_of<Wider>(), packed.nrow(), packed.ncol());
    std::ranges::copy(elements<Unsigned>(packed), elements<Wider>(result).begin());
    return result;
}

Matrix without_sign(const Matrix& packed) {
    if (packed.type() == Type::Short) return widened<std::uint16_t, std::int32_t>(packed);
    if (packed.type() == Type::Int) return widened<std::uint32_t, std::int64_t>(packed);
    for (const std::int64_t x : elements<std::int64_t>(packed)) {
        if (x < 0) fail("it holds ", static_cast<std::uint64_t>(x), ", which is too large for a Long");
    }
    return packed;
}

}  // namespace

Extents fold(const Shape& shape) {
    if (std::ssize(shape) > kMaxDimensions)
        fail("the shape has more than the limit of ", kMaxDimensions, " dimensions");
    Extents extents{1, 1};
    for (const Index length : shape) {
        if (length < 0) fail("the shape ", describe(shape), " has a negative size");
        if (__builtin_mul_overflow(extents.nrow, extents.ncol, &extents.nrow)) {
            fail("the shape ", describe(shape), " is too large");
        }
        extents.ncol = length;
    }
    Matrix::extent(Type::Double, extents.nrow, extents.ncol, extents.ncol);
    return extents;
}

std::string describe(const Shape& shape) {
    std::string joined;
    for (const Index length : shape) joined += text(joined.empty() ? "" : "x", length);
    return shape.empty() ? "of a scalar" : joined;
}

Matrix read_array(Source& source, Encoding encoding, Extents extents) {
    const Index bytes = Matrix::extent(encoding.type, extents.nrow, extents.ncol, extents.ncol);
    source.require(bytes);
    const Matrix m = Matrix::packed(kHost, encoding.type, extents.nrow, extents.ncol);
    source.read(m.view().data, bytes);
    if (encoding.order == std::endian::big) reverse_bytes(m);
    if (encoding.type == Type::Bool) {
        for (Bool& x : elements<Bool>(m)) x.bits = x.bits != 0 ? 1 : 0;
    }
    return encoding.is_unsigned ? without_sign(m) : m;
}

Matrix matrix_of(const std::vector<double>& values, Extents extents, Type type) {
    const Matrix m = Matrix::packed(kHost, type, extents.nrow, extents.ncol);
    with_type(type, [&]<class T>() { std::ranges::transform(values, elements<T>(m).begin(), convert<T, double>); });
    return m;
}

Matrix packed_on_host(const Matrix& m, Type type) {
    const Matrix on_host = ops::brought_to(m, kHost, type);
    return on_host.contiguous() ? on_host : ops::clone(on_host);
}

std::string_view bytes_of(const Matrix& packed) {
    return {static_cast<const char*>(packed.view().data),
            static_cast<std::size_t>(packed.size() * size_of(packed.type()))};
}

// In slices, so that a conversion or a download never holds a second copy of a large matrix.
void write_array(Sink& sink, const Matrix& m, Type type, std::endian order) {
    if (m.empty()) return;
    const Index step = ceil_div(16 * kMiB, m.ncol() * size_of(type));
    for (Index first = 0; first < m.nrow(); first += step) {
        const Matrix rows = m.rows(first, std::min(first + step, m.nrow()));
        const bool swaps = order == std::endian::big;
        const Matrix slice = swaps ? ops::copy_as(rows, kHost, type) : packed_on_host(rows, type);
        if (swaps) reverse_bytes(slice);
        sink.write(bytes_of(slice));
    }
}

}  // namespace nerv::io
