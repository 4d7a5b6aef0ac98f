#include "picture/png.h"

#include <png.h>

#include "core/error.h"
#include "core/library.h"

namespace nerv::picture {

std::string encode_png(const Canvas& canvas) {
    static auto* const write =
        SharedLibrary("libpng16.so.16").function<decltype(png_image_write_to_memory)>("png_image_write_to_memory");
    png_image image{};
    image.version = PNG_IMAGE_VERSION;
    image.width = canvas.width();
    image.height = canvas.height();
    image.format = PNG_FORMAT_RGB;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    std::string bytes(size, '\0');
    if (write(&image, bytes.data(), &size, 0, canvas.pixels(), 0, nullptr) == 0) fail("libpng: ", image.message);
    bytes.resize(size);
    return bytes;
}

}  // namespace nerv::picture
