#include "cuda/device/pool.h"
#include "cuda/device/texture.h"
#include "cuda/launch.cuh"
#include "kernels/warp.h"

namespace nerv::cuda {
namespace {

// Converts as it writes. A view without data writes zeros.
template <class Bits>
__global__ void write_surface(cudaSurfaceObject_t surface, Type type, const View from) {
    const PackPlace<1> place(from);
    if (place.count == 0) return;
    // Wide enough for any case of the conversion's switch.
    std::uint64_t element = 0;
    if (from.data != nullptr && from.type == Type::Long) {
        store_as(&element, type, 0, from.get<Index>(place.row, place.col));
    } else if (from.data != nullptr) {
        store_as(&element, type, 0, from.get<double>(place.row, place.col));
    }
    Bits bits;
    memcpy(&bits, &element, sizeof(bits));
    surf2Dwrite(bits, surface, static_cast<int>(place.col * sizeof(Bits)), static_cast<int>(place.row));
}

__global__ void sample_warp(cudaTextureObject_t texture, const kernels::Warp kernel) {
    const PackPlace<1> place(kernel.out);
    if (place.count == 0) return;
    const double y = kernel.moves_rows ? kernel.source_of(place.row) : static_cast<double>(place.row);
    const double x = kernel.moves_rows ? static_cast<double>(place.col) : kernel.source_of(place.col);
    // A texel's centre lies half a unit past its index.
    kernel.out.set(place.row, place.col,
                   tex2D<float>(texture, static_cast<float>(x + 0.5), static_cast<float>(y + 0.5)));
}

void warp(const kernels::Warp& kernel) {
    auto* texture = dynamic_cast<ArrayTexture*>(kernel.texture);
    if (texture == nullptr) fail("an OpenGL texture cannot be sampled; copy it to a matrix first");
    start_each(sample_warp, kernel.out.size(), texture->sampler(), kernel);
}

const CudaKernels kRegistered(warp);

cudaChannelFormatDesc channel_of(Type type) {
    if (size_of(type) > 4 || type == Type::BFloat16 || type == Type::Bool) {
        fail("a texture holds Byte, Char, Short, Int, Half or Float, not ", name_of(type));
    }
    const auto integer = type == Type::Byte ? cudaChannelFormatKindUnsigned : cudaChannelFormatKindSigned;
    return {static_cast<int>(8 * size_of(type)), 0, 0, 0, is_floating(type) ? cudaChannelFormatKindFloat : integer};
}

Index checked_bytes(const Texture::Layout& layout) {
    int width = 0;
    int height = 0;
    check(cudaDeviceGetAttribute(&width, cudaDevAttrMaxSurface2DWidth, layout.device.gpu));
    check(cudaDeviceGetAttribute(&height, cudaDevAttrMaxSurface2DHeight, layout.device.gpu));
    if (layout.nrow < 1 || layout.ncol < 1 || layout.nrow > height || layout.ncol > width) {
        fail("a texture on this GPU is from 1x1 to ", height, "x", width, ", not ", layout.nrow, "x", layout.ncol);
    }
    return layout.nrow * layout.ncol * size_of(layout.type);
}

void convert_into(cudaSurfaceObject_t surface, Type type, const View& from) {
    with_bits(type, [&]<class Bits>() {
        if constexpr (sizeof(Bits) <= 4) start_each(write_surface<Bits>, from.size(), surface, type, from);
    });
}

}  // namespace

void copy_to_array(cudaArray_t array, const View& from) {
    const Index size = size_of(from.type);
    check(cudaMemcpy2DToArrayAsync(array, 0, 0, from.data, from.stride * size, from.ncol * size, from.nrow,
                                   cudaMemcpyDeviceToDevice, active_stream()));
}

void copy_from_array(const View& to, cudaArray_t array) {
    const Index size = size_of(to.type);
    check(cudaMemcpy2DFromArrayAsync(to.data, to.stride * size, array, 0, 0, to.ncol * size, to.nrow,
                                     cudaMemcpyDeviceToDevice, active_stream()));
}

ArrayTexture::ArrayTexture(const Layout& layout)
    : Texture(layout, checked_bytes(layout)), last_user_(current_stream(layout.device)) {
    const cudaChannelFormatDesc channel = channel_of(layout.type);
    use();
    Pool::of(layout.device).charge(checked_bytes(layout));
    try {
        check(cudaMallocArray(&array_, &channel, layout.ncol, layout.nrow, cudaArraySurfaceLoadStore));
        cudaResourceDesc resource{.resType = cudaResourceTypeArray};
        resource.res.array.array = array_;
        const cudaTextureDesc sampling{
            .addressMode = {cudaAddressModeClamp, cudaAddressModeClamp},
            .filterMode = is_floating(layout.type) ? cudaFilterModeLinear : cudaFilterModePoint};
        check(cudaCreateTextureObject(&sampler_, &resource, &sampling, nullptr));
        check(cudaCreateSurfaceObject(&surface_, &resource));
        convert_into(surface_, layout.type, {nullptr, layout.nrow, layout.ncol});
    } catch (const std::exception&) {
        release();
        throw;
    }
}

ArrayTexture::~ArrayTexture() { release(); }

void ArrayTexture::release() noexcept {
    release_quietly([this] {
        Pool::of(layout().device).refund(layout().nrow * layout().ncol * size_of(layout().type));
        cudaStreamSynchronize(last_user_->get());
        if (surface_ != 0) cudaDestroySurfaceObject(surface_);
        if (sampler_ != 0) cudaDestroyTextureObject(sampler_);
        cudaFreeArray(array_);
    });
}

void ArrayTexture::prepare() {
    require_not_capturing("the use of a texture");
    gpu().activate(layout().device);
    const std::shared_ptr<CudaStream>& stream = current_stream(layout().device);
    stream->wait(*last_user_);
    last_user_ = stream;
}

void ArrayTexture::write(const Matrix& src) {
    use();
    src.type() == layout().type ? copy_to_array(array_, src.view()) : convert_into(surface_, layout().type, src.view());
}

void ArrayTexture::read(const Matrix& dst) {
    use();
    copy_from_array(dst.view(), array_);
}

cudaTextureObject_t ArrayTexture::sampler() {
    use();
    return sampler_;
}

}  // namespace nerv::cuda
