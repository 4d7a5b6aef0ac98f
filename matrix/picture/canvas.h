#pragma once

#include <span>
#include <vector>

#include "core/view.h"

namespace nerv::picture {

/// 0xRRGGBB
using Colour = std::uint32_t;

/// In pixels from the top left corner. The first pixel's centre is (0.5, 0.5).
struct Point {
    double x, y;
};

/// Whole pixels; `right` and `bottom` lie outside.
struct Box {
    Index left, top, right, bottom;
};

/// A picture of 8-bit RGB pixels, white at first. What is drawn beyond its edges is dropped.
class Canvas {
public:
    Canvas(Index width, Index height);

    Index width() const { return width_; }
    Index height() const { return height_; }
    const std::uint8_t* pixels() const { return pixels_.data(); }

    /// `coverage` runs from 0 to 255.
    void blend(Index x, Index y, Colour colour, int coverage);
    void fill(Box box, Colour colour);

    /// Spreads an Int matrix of colours over the box, with sharp edges between its cells.
    void stretch(Box box, const View& colours);

    /// A smooth line with round ends and corners. One point gives a dot.
    void stroke(std::span<const Point> path, double thickness, Colour colour);

private:
    Box clipped(Box box) const;

    Index width_;
    Index height_;
    std::vector<std::uint8_t> pixels_;
    /// How far the stroke in hand covers each pixel, so that its segments do not darken where they meet.
    std::vector<std::uint8_t> covered_;
};

}  // namespace nerv::picture
