// What nerv.plot draws a PNG with. lua/nerv/plot/svg.lua has the same methods.
#include <cmath>

#include "bind/registry.h"
#include "picture/canvas.h"
#include "picture/characters.h"

namespace nerv::bind {
namespace {

using picture::Canvas;

std::shared_ptr<Canvas> receiver(const Call& call) { return call.object<Canvas>(1, "the receiver", "a canvas"); }

double pixels(const Call& call, int at) {
    constexpr double kFarthest = 1e6;
    const double value = call.number(at, "a length");
    if (!(std::abs(value) <= kFarthest)) call.reject(at, "a length", "within a million pixels");
    return value;
}

picture::Colour colour(const Call& call, int at) { return call.integer(at, "the colour"); }

picture::Box box(const Call& call) {
    const auto edge = [&](int at) { return std::lround(pixels(call, at)); };
    return {edge(2), edge(3), edge(4), edge(5)};
}

int make_canvas(Call& call) {
    return call.push_object("canvas",
                            std::make_shared<Canvas>(call.integer(1, "the width"), call.integer(2, "the height")));
}

int fill(Call& call) {
    receiver(call)->fill(box(call), colour(call, 6));
    return 0;
}

int stretch(Call& call) {
    const Matrix& colours = call.matrix(6, "the colours");
    if (colours.device() != kHost || colours.type() != Type::Int) call.reject(6, "the colours", "an MMatrixInt");
    receiver(call)->stretch(box(call), colours.view());
    return 0;
}

int stroke(Call& call) {
    if (!call.is(2, LUA_TTABLE)) call.reject(2, "the path", "a list of x, y, x, y, ...");
    std::vector<picture::Point> path(lua_objlen(call.L, 2) / 2);
    int next = 1;
    for (picture::Point& point : path) {
        for (double* coordinate : {&point.x, &point.y}) {
            lua_rawgeti(call.L, 2, next++);
            *coordinate = pixels(call, -1);
            lua_pop(call.L, 1);
        }
    }
    receiver(call)->stroke(path, pixels(call, 3), colour(call, 4));
    return 0;
}

int write(Call& call) {
    const picture::Lettering lettering{.at = {pixels(call, 3), pixels(call, 4)},
                                       .anchor = pixels(call, 5),
                                       .size = pixels(call, 6),
                                       .colour = colour(call, 7),
                                       .turned = !call.is_absent(8) && call.flag(8, "turned")};
    receiver(call)->write(call.bytes(2, "the text"), lettering);
    return 0;
}

int characters(Call& call) {
    const std::vector<picture::Character> all = picture::characters(call.bytes(1, "the text"));
    lua_newtable(call.L);
    int position = 0;
    for (const picture::Character& character : all) {
        lua_newtable(call.L);
        call.set_field("utf8", std::string_view(character.utf8));
        call.set_field("columns", Index{character.columns});
        lua_rawseti(call.L, -2, ++position);
    }
    return 1;
}

const Bindings kRegistered([] {
    define("picture", {{"Canvas", make_canvas}, {"characters", characters}});
    define("canvas", {{"fill", fill},
                      {"stretch", stretch},
                      {"stroke", stroke},
                      {"write", write},
                      {"encode", [](Call& call) { return call.push(receiver(call)->encode()); }}});
});

}  // namespace
}  // namespace nerv::bind
