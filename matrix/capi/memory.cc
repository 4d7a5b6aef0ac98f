#include <map>
#include <mutex>
#include <optional>

#include "capi/status.h"
#include "core/gpu.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/foreign.h"

namespace nerv::capi {
namespace {

static_assert(NERV_BOOL == static_cast<int>(Type::Bool) && NERV_DOUBLE == static_cast<int>(Type::Double));

// What nerv_alloc has handed out. Memory found here keeps its stream order, and may be copied without waiting.
class Allocations {
public:
    static Allocations& instance() {
        static Allocations& all = *new Allocations;
        return all;
    }

    void add(const Matrix& m) {
        const std::scoped_lock lock(mutex_);
        by_address_.emplace(address_of(m.block()->data()), m);
    }

    void remove(const void* data) {
        const std::scoped_lock lock(mutex_);
        if (data != nullptr && by_address_.erase(address_of(data)) == 0)
            fail("this memory is not from nerv_alloc, or is already free");
    }

    std::optional<Matrix> find(const View& view) {
        const Index bytes = Matrix::extent(view.type, view.nrow, view.ncol, view.stride);
        const std::scoped_lock lock(mutex_);
        const auto after = by_address_.upper_bound(address_of(view.data));
        if (after == by_address_.begin()) return std::nullopt;
        const auto& [start, whole] = *std::prev(after);
        const auto offset = static_cast<Index>(address_of(view.data) - start);
        const Index size = Matrix::extent(whole.type(), whole.nrow(), whole.ncol(), whole.stride());
        if (offset >= size || offset % size_of(view.type) != 0) return std::nullopt;
        if (bytes > size - offset) fail(bytes, " bytes at offset ", offset, " overrun an allocation of ", size);
        return Matrix(whole.device(), whole.block(), view.type, view.nrow, view.ncol, view.stride, offset);
    }

private:
    static std::uintptr_t address_of(const void* data) { return reinterpret_cast<std::uintptr_t>(data); }

    std::mutex mutex_;
    std::map<std::uintptr_t, Matrix> by_address_;
};

enum class Side : std::uint8_t { host, device, either };

template <class T>
T& present(T* pointer) {
    if (pointer == nullptr) fail("an argument is NULL");
    return *pointer;
}

Type checked_type(std::int32_t type) {
    if (type < NERV_BOOL || type > NERV_DOUBLE) fail("there is no element type ", type);
    return static_cast<Type>(type);
}

Side side_of(std::int32_t space) {
    if (space < NERV_HOST || space > NERV_DEVICE) fail("there is no memory space ", space);
    return space == NERV_DEVICE ? Side::device : Side::host;
}

Index checked_size(std::size_t bytes) {
    if (bytes > PTRDIFF_MAX) fail(bytes, " bytes are too many");
    return static_cast<Index>(bytes);
}

struct Operand {
    Matrix matrix;
    bool may_be_left_in_flight;
};

Operand resolve(const View& view, Side side) {
    if (const std::optional<Matrix> known = Allocations::instance().find(view)) {
        const bool on_host = known->device().is_host();
        if (side == (on_host ? Side::device : Side::host))
            fail("the pointer is to ", on_host ? "host" : "GPU", " memory");
        return {*known, !on_host || known->block()->pinned()};
    }
    return {ops::wrap(view, side == Side::either ? locate(view.data).is_host() : side == Side::host), false};
}

Operand resolve(const nerv_matrix* descriptor, Side side) {
    const nerv_matrix& m = present(descriptor);
    const Side actual = side_of(m.space);
    if (side != Side::either && side != actual)
        fail("a matrix is in ", actual == Side::host ? "host" : "device", " memory, which is the wrong side");
    return resolve({m.data, m.nrow, m.ncol, m.stride, checked_type(m.type)}, actual);
}

Operand resolve(const void* data, std::size_t bytes, Side side) {
    const Index count = checked_size(bytes);
    return resolve({const_cast<void*>(data), 1, count, count, Type::Byte}, side);
}

void copy(const Operand& dst, const Operand& src) {
    ops::copy(dst.matrix, src.matrix);
    if (dst.may_be_left_in_flight && src.may_be_left_in_flight) return;
    for (const Device device : {dst.matrix.device(), src.matrix.device()}) {
        if (!device.is_host()) gpu().current_stream(device)->synchronize();
    }
}

nerv_status copy_matrix(const char* name, const nerv_matrix* dst, Side to, const nerv_matrix* src, Side from) {
    return guarded(name, [&] { copy(resolve(dst, to), resolve(src, from)); });
}

nerv_status copy_bytes(const char* name, void* dst, Side to, const void* src, Side from, std::size_t bytes) {
    return guarded(name, [&] { copy(resolve(dst, bytes, to), resolve(src, bytes, from)); });
}

nerv_matrix allocate_matrix(std::int32_t space, Type type, Index nrow, Index ncol) {
    const Device device = side_of(space) == Side::host ? kHost : gpu().current_device();
    const Matrix m = space == NERV_PINNED ? Matrix::pinned(type, nrow, ncol) : Matrix(device, type, nrow, ncol);
    Allocations::instance().add(m);
    return {m.block()->data(), nrow, ncol, m.stride(), space, static_cast<std::int32_t>(type)};
}

}  // namespace
}  // namespace nerv::capi

using namespace nerv::capi;

nerv_status nerv_alloc(nerv_matrix* matrix, int32_t space, int32_t type, int64_t nrow, int64_t ncol) {
    return guarded(__func__, [&] {
        present(matrix) = {};
        *matrix = allocate_matrix(space, checked_type(type), nrow, ncol);
    });
}

nerv_status nerv_alloc_bytes(void** data, int32_t space, size_t bytes) {
    return guarded(__func__, [&] {
        present(data) = nullptr;
        *data = allocate_matrix(space, nerv::Type::Byte, 1, checked_size(bytes)).data;
    });
}

nerv_status nerv_free(nerv_matrix* matrix) {
    return guarded(__func__, [&] {
        Allocations::instance().remove(present(matrix).data);
        *matrix = {};
    });
}

nerv_status nerv_free_bytes(void* data) {
    return guarded(__func__, [&] { Allocations::instance().remove(data); });
}

#define NERV_COPIES(suffix, from, to)                                               \
    nerv_status nerv_copy##suffix(const nerv_matrix* dst, const nerv_matrix* src) { \
        return copy_matrix(__func__, dst, Side::to, src, Side::from);               \
    }                                                                               \
    nerv_status nerv_copy_bytes##suffix(void* dst, const void* src, size_t bytes) { \
        return copy_bytes(__func__, dst, Side::to, src, Side::from, bytes);         \
    }

NERV_COPIES(, either, either)
NERV_COPIES(_h2h, host, host)
NERV_COPIES(_h2d, host, device)
NERV_COPIES(_d2h, device, host)
NERV_COPIES(_d2d, device, device)

nerv_status nerv_zero(const nerv_matrix* matrix) {
    return guarded(__func__, [&] { nerv::ops::fill(resolve(matrix, Side::either).matrix, 0); });
}

nerv_status nerv_zero_bytes(void* data, size_t bytes) {
    return guarded(__func__, [&] { nerv::ops::fill(resolve(data, bytes, Side::either).matrix, 0); });
}

nerv_status nerv_synchronize() {
    return guarded(__func__, [] {
        if (nerv::gpu_in_use()) nerv::gpu().synchronize();
    });
}
