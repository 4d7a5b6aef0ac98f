#pragma once

#include <string>

#include "picture/canvas.h"

namespace nerv::picture {

/// The bytes of a PNG file. libpng is loaded by the first call.
std::string encode_png(const Canvas& canvas);

}  // namespace nerv::picture
