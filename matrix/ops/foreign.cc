#include "ops/foreign.h"

#include <dlpack/dlpack.h>

#include <array>

#include "core/gpu.h"

namespace nerv::ops {
namespace {

// DLPack has had this code since 0.8.
constexpr std::uint8_t kBoolCode = 6;

DLDataType dlpack_type(Type type) {
    std::uint8_t code = is_floating(type) ? kDLFloat : kDLInt;
    if (type == Type::Bool) code = kBoolCode;
    if (type == Type::Byte) code = kDLUInt;
    if (type == Type::BFloat16) code = kDLBfloat;
    return {code, static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

Type element_type(DLDataType given) {
    for (const Type type : kTypes) {
        const DLDataType ours = dlpack_type(type);
        if (given.code == ours.code && given.bits == ours.bits && given.lanes == 1) return type;
    }
    fail("nerv has no element type for DLPack's code ", +given.code, " with ", +given.bits, " bits and ", given.lanes,
         " lanes");
}

// The step of a dimension of size 1 means nothing, and producers put anything there.
View as_rows(const DLTensor& tensor) {
    View view{static_cast<std::byte*>(tensor.data) + tensor.byte_offset, 1, 1, 1, element_type(tensor.dtype)};
    if (tensor.ndim <= 0) return view;
    const int last = tensor.ndim - 1;
    view.ncol = view.stride = tensor.shape[last];
    bool regular = tensor.strides == nullptr || view.ncol <= 1 || tensor.strides[last] == 1;
    for (int k = last - 1; k >= 0; --k) {
        if (tensor.strides != nullptr && tensor.shape[k] > 1) {
            if (view.nrow == 1) view.stride = tensor.strides[k];
            regular = regular && tensor.strides[k] % std::max<Index>(view.nrow, 1) == 0 &&
                      tensor.strides[k] / std::max<Index>(view.nrow, 1) == view.stride;
        }
        if (__builtin_mul_overflow(view.nrow, tensor.shape[k], &view.nrow)) fail("the tensor is too large");
    }
    if (view.nrow == 0 || view.ncol == 0) return {view.data, view.nrow, view.ncol, view.ncol, view.type};
    if (!regular || view.stride < view.ncol)
        fail("the tensor is not a run of evenly spaced rows; make it contiguous first");
    return view;
}

struct Export {
    DLManagedTensor managed;
    std::shared_ptr<Block> block;
    std::array<Index, 2> shape, strides;
};

struct Import {
    Import() = default;
    Import(const Import&) = delete;
    Import& operator=(const Import&) = delete;

    ~Import() {
        if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
    }

    DLManagedTensor* tensor = nullptr;
};

}  // namespace

Matrix wrap(const View& memory, bool on_host, std::shared_ptr<void> owner) {
    const bool empty = Matrix::extent(memory.type, memory.nrow, memory.ncol, memory.stride) == 0 || memory.ncol == 0;
    Device device = on_host ? kHost : gpu().current_device();
    if (!empty) {
        if (memory.data == nullptr) fail("the pointer is NULL");
        if (reinterpret_cast<std::uintptr_t>(memory.data) % size_of(memory.type) != 0) {
            fail("the pointer is not aligned to the ", size_of(memory.type), " bytes of a ", name_of(memory.type));
        }
        device = locate(memory.data);
        if (device.is_host() != on_host) fail("the pointer is to ", on_host ? "GPU" : "host", " memory");
    }
    return {device,       borrow(device, memory.data, std::move(owner)), memory.type, memory.nrow, memory.ncol,
            memory.stride};
}

DLManagedTensor* to_dlpack(const Matrix& m) {
    const View view = m.view();
    if (!m.device().is_host()) gpu().current_stream(m.device())->synchronize();
    m.block()->expose();
    auto* shared = new Export;
    shared->block = m.block();
    shared->shape = {view.nrow, view.ncol};
    shared->strides = {view.stride, 1};
    const DLDevice device = m.device().is_host() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, m.device().gpu};
    shared->managed = {{view.data, device, 2, dlpack_type(view.type), shared->shape.data(), shared->strides.data(), 0},
                       shared,
                       [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
    return &shared->managed;
}

Matrix from_dlpack(DLManagedTensor* tensor) {
    if (tensor == nullptr) fail("the pointer is NULL");
    // Read as a number, because a newer producer may name a device that this header lacks.
    const auto place = std::bit_cast<std::int32_t>(tensor->dl_tensor.device.device_type);
    const bool on_host = place == kDLCPU || place == kDLCUDAHost;
    if (!on_host && place != kDLCUDA) fail("the tensor is on DLPack's device type ", place, ", not the host or CUDA");
    const auto import = std::make_shared<Import>();
    Matrix m = wrap(as_rows(tensor->dl_tensor), on_host, import);
    import->tensor = tensor;
    return m;
}

}  // namespace nerv::ops
