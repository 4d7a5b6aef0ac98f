#include "ops/texture.h"

#include "ops/copy.h"

namespace nerv::ops {
namespace {

bool same_shape(const Texture& texture, const Matrix& m) {
    return texture.layout().nrow == m.nrow() && texture.layout().ncol == m.ncol();
}

}  // namespace

std::shared_ptr<Texture> make_texture(const Texture::Layout& layout) {
    return std::static_pointer_cast<Texture>(with_second_try([&] { return gpu().make_texture(layout); }));
}

void copy(Texture& dst, const Matrix& src) {
    if (!same_shape(dst, src)) fail("cannot copy ", src, " to ", describe(dst), ": the shapes differ");
    const Texture::Layout& layout = dst.layout();
    dst.write(src.device() == layout.device ? src : copy_as(src, layout.device, layout.type));
}

void copy(const Matrix& dst, Texture& src) {
    if (!same_shape(src, dst)) fail("cannot copy ", describe(src), " to ", dst, ": the shapes differ");
    const Texture::Layout& layout = src.layout();
    const bool direct = dst.device() == layout.device && dst.type() == layout.type;
    const Matrix rows = direct ? dst : Matrix(layout.device, layout.type, layout.nrow, layout.ncol, Fill::none);
    src.read(rows);
    copy(dst, rows);
}

std::string describe(const Texture& texture) {
    const Texture::Layout& layout = texture.layout();
    return text("CuTexture ", name_of(layout.type), ' ', layout.nrow, 'x', layout.ncol);
}

}  // namespace nerv::ops
