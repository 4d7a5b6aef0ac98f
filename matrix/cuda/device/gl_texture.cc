// An OpenGL texture. It is mapped only for the length of a copy, so that OpenGL can use it at any other time.
#include "core/kernel.h"
#include "cuda/device/texture.h"
#include "kernels/layout.h"

// Declared here because CUDA's header for it includes OpenGL's, and nerv builds without those.
extern "C" cudaError_t cudaGraphicsGLRegisterImage(  // NOLINT(readability-identifier-naming)
    cudaGraphicsResource** resource, unsigned image, unsigned target, unsigned flags);

namespace nerv::cuda {
namespace {

constexpr unsigned kGlTexture2d = 0x0DE1;

struct Unregister {
    void operator()(cudaGraphicsResource* resource) const noexcept {
        release_quietly([resource] { cudaGraphicsUnregisterResource(resource); });
    }
};
using Registration = std::unique_ptr<cudaGraphicsResource, Unregister>;

void check_gl(cudaError_t status, const char* failure) {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    fail(failure, " (", cudaGetErrorString(status), "); it must be a complete 2-D texture with 1, 2 or 4 channels, ",
         "and its OpenGL context must be current and on this GPU");
}

class Mapping {
public:
    Mapping(Device device, cudaGraphicsResource* resource)
        : resource_(resource), stream_(current_stream(device)->get()) {
        require_not_capturing("the use of a texture");
        gpu().activate(device);
        check_gl(cudaGraphicsMapResources(1, &resource_, stream_), "cannot map the OpenGL texture");
    }

    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    ~Mapping() {
        release_quietly([this] { cudaGraphicsUnmapResources(1, &resource_, stream_); });
    }

    cudaArray_t array() const {
        cudaArray_t mapped = nullptr;
        check(cudaGraphicsSubResourceGetMappedArray(&mapped, resource_, 0, 0));
        return mapped;
    }

private:
    cudaGraphicsResource* resource_;
    cudaStream_t stream_;
};

Type element_type(const cudaChannelFormatDesc& channel) {
    if (channel.f == cudaChannelFormatKindFloat) return channel.x == 16 ? Type::Half : Type::Float;
    if (channel.f == cudaChannelFormatKindUnsigned && channel.x == 8) return Type::Byte;
    if (channel.f != cudaChannelFormatKindSigned)
        fail("nerv has no element type for unsigned ", channel.x, "-bit channels");
    if (channel.x == 8) return Type::Char;
    return channel.x == 16 ? Type::Short : Type::Int;
}

Texture::Layout layout_of(Device device, cudaArray_t array) {
    cudaChannelFormatDesc channel{};
    cudaExtent extent{};
    check(cudaArrayGetInfo(&channel, &extent, nullptr, array));
    const Index channels = (channel.x + channel.y + channel.z + channel.w) / channel.x;
    return {device, element_type(channel), static_cast<Index>(extent.height),
            static_cast<Index>(extent.width) * channels};
}

class GlTexture final : public Texture {
public:
    GlTexture(const Layout& layout, Registration registration)
        : Texture(layout, 0), registration_(std::move(registration)) {}

    void write(const Matrix& src) override {
        const Mapping mapping(layout().device, registration_.get());
        if (src.type() == layout().type) return copy_to_array(mapping.array(), src.view());
        const Matrix converted(layout().device, layout().type, src.nrow(), src.ncol(), Fill::none);
        launch(layout().device, kernels::Copy{converted.view(), src.view()});
        copy_to_array(mapping.array(), converted.view());
    }

    void read(const Matrix& dst) override {
        const Mapping mapping(layout().device, registration_.get());
        copy_from_array(dst.view(), mapping.array());
    }

private:
    Registration registration_;
};

}  // namespace

std::shared_ptr<Texture> register_gl_texture(Device device, unsigned name) {
    activate(device);
    cudaGraphicsResource* resource = nullptr;
    check_gl(cudaGraphicsGLRegisterImage(&resource, name, kGlTexture2d, cudaGraphicsRegisterFlagsNone),
             "cannot register the OpenGL texture");
    Registration registration(resource);
    const Texture::Layout layout = layout_of(device, Mapping(device, resource).array());
    return std::make_shared<GlTexture>(layout, std::move(registration));
}

}  // namespace nerv::cuda
