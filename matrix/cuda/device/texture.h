#pragma once

#include "core/matrix.h"
#include "cuda/device/streams.h"

namespace nerv::cuda {

/// A CUDA array of our own, with a texture object that interpolates and a surface object that converts.
class ArrayTexture final : public Texture {
public:
    explicit ArrayTexture(const Layout& layout);
    ~ArrayTexture() override;

    void write(const Matrix& src) override;
    void read(const Matrix& dst) override;

    /// For a kernel on the current stream.
    cudaTextureObject_t sampler();

private:
    void prepare() override;
    void release() noexcept;

    std::shared_ptr<CudaStream> last_user_;
    cudaArray_t array_ = nullptr;
    cudaTextureObject_t sampler_ = 0;
    cudaSurfaceObject_t surface_ = 0;
};

std::shared_ptr<Texture> register_gl_texture(Device device, unsigned name);

/// Pitched copies on the current stream, between an array and a matrix of its shape and element type.
void copy_to_array(cudaArray_t array, const View& from);
void copy_from_array(const View& to, cudaArray_t array);

}  // namespace nerv::cuda
