#pragma once

#include "core/gpu.h"
#include "core/matrix.h"

namespace nerv::ops {

std::shared_ptr<Texture> make_texture(const Texture::Layout& layout);

/// Between a texture and a matrix of its shape, on any device and of any type.
void copy(Texture& dst, const Matrix& src);
void copy(const Matrix& dst, Texture& src);

/// "CuTexture Float 100x40"
std::string describe(const Texture& texture);

}  // namespace nerv::ops
