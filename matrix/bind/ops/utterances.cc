#include "ops/utterances.h"

#include "bind/options.h"
#include "bind/registry.h"
#include "host/products/panels.h"
#include "ops/convolution.h"
#include "ops/packed.h"

namespace nerv::bind {
namespace {

kernels::Window window_at(const Call& call, int at) {
    const Options given(call, at, {"size", "dilation", "stride", "left", "right"});
    return {given.integer("size").value_or(1), given.integer("dilation").value_or(1),
            given.integer("stride").value_or(1), given.integer("left").value_or(0), given.integer("right").value_or(0)};
}

// zero_padding(out, in [, lengths, window])
int zero_padding(Call& call) {
    ops::zero_padding(call.self(), call.matrix(2, "the operand"),
                      call.is_absent(3) ? nullptr : &call.matrix(3, "the lengths"), window_at(call, 4));
    return call.push_self();
}

// starts(out, lengths, most_frames [, window])
int starts(Call& call) {
    ops::starts(call.self(), call.matrix(2, "the lengths"), call.integer(3, "the most frames"), window_at(call, 4));
    return call.push_self();
}

// NAME(out, starts)
template <kernels::RowMap::Kind kKind>
int row_map(Call& call) {
    ops::row_map(kKind, call.self(), call.matrix(2, "the starts"));
    return call.push_self();
}

int take_rows(Call& call) {
    ops::take_rows(call.self(), call.matrix(2, "the operand"), call.matrix(3, "the rows"));
    return call.push_self();
}

// NAME(out, in, starts)
template <Reduction kReduction>
int reduce(Call& call) {
    ops::reduce_utterances(kReduction, call.self(), call.matrix(2, "the operand"), call.matrix(3, "the starts"));
    return call.push_self();
}

// sum_utterances(out, in, starts [, centres])
int sum_utterances(Call& call) {
    ops::sum_utterances(call.self(), {call.matrix(2, "the operand"), call.matrix(3, "the starts")},
                        call.is_absent(4) ? nullptr : &call.matrix(4, "the centres"));
    return call.push_self();
}

int zero_tail(Call& call) {
    ops::zero_tail(call.self(), call.matrix(2, "the starts"));
    return call.push_self();
}

// NAME(out, in, the starts of out, the starts of in, window)
template <auto* kOp>
int through_window(Call& call) {
    kOp({call.self(), call.matrix(3, "the starts")}, {call.matrix(2, "the operand"), call.matrix(4, "the starts")},
        window_at(call, 5));
    return call.push_self();
}

// depthwise(out, in, weights, the starts of out, the starts of in, window, reversed)
int depthwise(Call& call) {
    ops::depthwise({call.self(), call.matrix(4, "the starts")},
                   {call.matrix(2, "the operand"), call.matrix(5, "the starts")}, call.matrix(3, "the weights"),
                   window_at(call, 6), call.flag(7, "the reversal"));
    return call.push_self();
}

// depthwise_gradient(out, errors, in, the starts of errors, the starts of in, window)
int depthwise_gradient(Call& call) {
    ops::depthwise_gradient(call.self(), {call.matrix(2, "the errors"), call.matrix(4, "the starts")},
                            {call.matrix(3, "the operand"), call.matrix(5, "the starts")}, window_at(call, 6));
    return call.push_self();
}

// can_convolve_groups(Class, the width that a group takes, the width that it gives, window)
int can_convolve_groups(Call& call) {
    return call.push(ops::can_convolve_groups(call.matrix_class(1, "the class").device(), call.integer(2, "a width"),
                                              call.integer(3, "a width"), window_at(call, 4)));
}

// NAME(out, in, weights or panels, the starts of out, the starts of in, window, groups)
template <auto* kOp>
int convolve(Call& call) {
    kOp({call.self(), call.matrix(4, "the starts")}, {call.matrix(2, "the operand"), call.matrix(5, "the starts")},
        call.matrix(3, "the weights"), window_at(call, 6), call.integer(7, "the groups"));
    return call.push_self();
}

// NAME(out, in, bins, window)
template <auto* kOp>
int along_bins(Call& call) {
    kOp(call.self(), call.matrix(2, "the operand"), call.integer(3, "the bins"), window_at(call, 4));
    return call.push_self();
}

int mask_bands(Call& call) {
    ops::mask_bands(call.self(), {call.matrix(2, "the operand"), call.matrix(3, "the starts")},
                    call.matrix(4, "the draws"),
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
    using kernels::RowMap;
    define("ops", {{"zero_padding", zero_padding}, {"pack", pack}, {"unpack", unpack}});
    define("packed", {{"starts", starts},
                      {"owners", row_map<RowMap::owners>},
                      {"packing", row_map<RowMap::packing>},
                      {"padding", row_map<RowMap::padding>},
                      {"by_utterance", row_map<RowMap::by_utterance>},
                      {"take_rows", take_rows},
                      {"utterance_sum", reduce<Reduction::sum>},
                      {"utterance_min", reduce<Reduction::min>},
                      {"utterance_max", reduce<Reduction::max>},
                      {"utterance_logsumexp", reduce<Reduction::logsumexp>},
                      {"sum_utterances", sum_utterances},
                      {"zero_tail", zero_tail},
                      {"unfold", through_window<ops::unfold>},
                      {"fold", through_window<ops::fold>},
                      {"depthwise", depthwise},
                      {"depthwise_gradient", depthwise_gradient},
                      {"can_convolve_groups", can_convolve_groups},
                      {"convolve_groups", convolve<ops::convolve_groups>},
                      {"convolve_panels", convolve<host::convolve_panels>},
                      {"unfold_bins", along_bins<ops::unfold_bins>},
                      {"fold_bins", along_bins<ops::fold_bins>},
                      {"mask_bands", mask_bands}});
});

}  // namespace
}  // namespace nerv::bind
