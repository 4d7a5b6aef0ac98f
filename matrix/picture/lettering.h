#pragma once

#include <string_view>

#include "picture/canvas.h"

namespace nerv::picture {

struct Lettering {
    /// On the baseline.
    Point at;
    /// The share of the text that comes before `at`: 0, 0.5 or 1.
    double anchor;
    /// The font's, in pixels.
    double size;
    Colour colour;
    /// Whether it reads from the bottom up.
    bool turned;
};

/// Each character comes from the first of the system's fonts that has it, starting with DejaVu Sans. Fontconfig and
/// FreeType are loaded by the first call.
void draw_text(Canvas& canvas, std::string_view words, const Lettering& lettering);

}  // namespace nerv::picture
