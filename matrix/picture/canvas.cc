#include "picture/canvas.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace nerv::picture {
namespace {

constexpr Index kChannels = 3;
constexpr Index kLongestSide = 1 << 14;
constexpr int kOpaque = 255;

Index checked_side(Index pixels) {
    if (pixels < 1 || pixels > kLongestSide) fail("a side must have 1 to ", kLongestSide, " pixels, not ", pixels);
    return pixels;
}

double distance_to_segment(Point p, Point a, Point b) {
    const Point along{b.x - a.x, b.y - a.y};
    const double squared_length = along.x * along.x + along.y * along.y;
    const double projection = (p.x - a.x) * along.x + (p.y - a.y) * along.y;
    const double t = squared_length > 0 ? std::clamp(projection / squared_length, 0.0, 1.0) : 0;
    return std::hypot(p.x - a.x - t * along.x, p.y - a.y - t * along.y);
}

// The x of a segment at the height y, or at its nearer end.
double x_at(double y, Point a, Point b) {
    if (a.y == b.y) return y < a.y ? a.x : b.x;
    return std::lerp(a.x, b.x, std::clamp((y - a.y) / (b.y - a.y), 0.0, 1.0));
}

// The pixels of [0, size) that lie within `reach` of the span between two places.
std::pair<Index, Index> pixels_near(double one, double other, double reach, Index size) {
    const auto within = [size](double at) {
        return static_cast<Index>(std::clamp(at, 0.0, static_cast<double>(size)));
    };
    return {within(std::min(one, other) - reach), within(std::max(one, other) + reach + 1)};
}

}  // namespace

Canvas::Canvas(Index width, Index height)
    : width_(checked_side(width)),
      height_(checked_side(height)),
      pixels_(width * height * kChannels, kOpaque),
      covered_(width * height) {}

Box Canvas::clipped(Box box) const {
    return {std::max<Index>(box.left, 0), std::max<Index>(box.top, 0), std::min(box.right, width_),
            std::min(box.bottom, height_)};
}

void Canvas::blend(Index x, Index y, Colour colour, int coverage) {
    if (x < 0 || x >= width_ || y < 0 || y >= height_) return;
    for (Index channel = 0; channel < kChannels; ++channel) {
        std::uint8_t& below = pixels_[(y * width_ + x) * kChannels + channel];
        const int above = static_cast<std::uint8_t>(colour >> (8 * (kChannels - 1 - channel)));
        below = (above * coverage + below * (kOpaque - coverage) + kOpaque / 2) / kOpaque;
    }
}

void Canvas::fill(Box box, Colour colour) {
    const Box shown = clipped(box);
    for (Index y = shown.top; y < shown.bottom; ++y) {
        for (Index x = shown.left; x < shown.right; ++x) blend(x, y, colour, kOpaque);
    }
}

void Canvas::stretch(Box box, const View& colours) {
    if (colours.nrow == 0 || colours.ncol == 0) return;
    const auto cell_under = [](Index pixel, Index first, Index stop, Index cells) {
        return (2 * (pixel - first) + 1) * cells / (2 * (stop - first));
    };
    const Box shown = clipped(box);
    for (Index y = shown.top; y < shown.bottom; ++y) {
        const auto* row = colours.row<std::int32_t>(cell_under(y, box.top, box.bottom, colours.nrow));
        for (Index x = shown.left; x < shown.right; ++x) {
            blend(x, y, row[cell_under(x, box.left, box.right, colours.ncol)], kOpaque);
        }
    }
}

void Canvas::stroke(std::span<const Point> path, double thickness, Colour colour) {
    const double reach = thickness / 2 + 0.5;
    std::vector<Index> touched;
    for (std::size_t k = 0; k < path.size(); ++k) {
        const Point a = path[k == 0 ? 0 : k - 1];
        const Point b = path[k];
        const auto [top, bottom] = pixels_near(a.y, b.y, reach, height_);
        for (Index y = top; y < bottom; ++y) {
            const double middle = y + 0.5;
            const auto [left, right] =
                pixels_near(x_at(middle - reach, a, b), x_at(middle + reach, a, b), reach, width_);
            for (Index x = left; x < right; ++x) {
                const double share = std::clamp(reach - distance_to_segment({x + 0.5, middle}, a, b), 0.0, 1.0);
                const auto coverage = static_cast<std::uint8_t>(kOpaque * share);
                std::uint8_t& covered = covered_[y * width_ + x];
                if (covered == 0 && coverage > 0) touched.push_back(y * width_ + x);
                covered = std::max(covered, coverage);
            }
        }
    }
    for (const Index at : touched) blend(at % width_, at / width_, colour, std::exchange(covered_[at], 0));
}

}  // namespace nerv::picture
