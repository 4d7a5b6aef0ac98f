#include "ops/utterances.h"

#include "bind/options.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

using WindowOp = void(const Matrix&, const Matrix&, const Matrix*, const kernels::Window&);

// Its arguments are the destination, the operand, and perhaps the lengths and a window.
template <WindowOp* kOp>
int through_window(Call& call) {
    const Options given(call, 4, {"size", "dilation", "stride", "left", "right"});
    const kernels::Window window{given.integer("size").value_or(1), given.integer("dilation").value_or(1),
                                 given.integer("stride").value_or(1), given.integer("left").value_or(0),
                                 given.integer("right").value_or(0)};
    kOp(call.self(), call.matrix(2, "the operand"), call.is_absent(3) ? nullptr : &call.matrix(3, "the lengths"),
        window);
    return call.push_self();
}

int mask_bands(Call& call) {
    ops::mask_bands(call.self(), call.matrix(2, "the operand"),
                    call.is_absent(3) ? nullptr : &call.matrix(3, "the lengths"), call.matrix(4, "the draws"),
                    {.frame_bands = call.integer(5, "the bands of frames"),
                     .most_frames = call.integer(6, "their most frames"),
                     .most_share = call.number(7, "their largest share"),
                     .most_columns = call.integer(8, "the most columns")});
    return call.push_self();
}

int pack(Call& call) {
    ops::pack(call.self(), call.integer(2, "the count"), call.matrices(3, "the utterances"));
    return call.push_self();
}

int unpack(Call& call) {
    return call.push(ops::unpack(call.self(), call.integer(2, "the count"), call.integer(3, "the utterance"),
                                 call.integer(4, "the length")));
}

const Bindings kRegistered([] {
    define("ops", {{"zero_padding", through_window<ops::zero_padding>},
                   {"unfold", through_window<ops::unfold>},
                   {"fold", through_window<ops::fold>},
                   {"mask_bands", mask_bands},
                   {"pack", pack},
                   {"unpack", unpack}});
});

}  // namespace
}  // namespace nerv::bind
