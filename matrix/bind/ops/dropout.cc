#include "ops/dropout.h"

#include "bind/registry.h"
#include "ops/random.h"

namespace nerv::bind {
namespace {

using kernels::Draw;

// dropout_mask(out, draw, rate, first_row [, rows])
int dropout_mask(Call& call) {
    const Draw draw = *call.object<Draw>(2, "the draw", "a draw");
    ops::dropout_mask(call.self(), ops::dropout(draw, call.number(3, "the rate"), call.integer(4, "the first row")),
                      call.is_absent(5) ? nullptr : &call.matrix(5, "the rows"));
    return call.push_self();
}

int take_draw(Call& call) { return call.push_object("draw", std::make_shared<Draw>(ops::next_draw())); }

const Bindings kRegistered([] {
    define("ops", {{"dropout_mask", dropout_mask}});
    define("draw", {{"take", take_draw}});
});

}  // namespace
}  // namespace nerv::bind
