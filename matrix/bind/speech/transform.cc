// A transform's steps. lua/nerv/nn/transform.lua has checked their names and the types of their arguments.
#include "speech/transform.h"

#include <utility>

#include "bind/registry.h"
#include "bind/speech/speech.h"

namespace nerv::bind {
namespace {

using speech::Transform;
using speech::steps::Cmvn;

std::shared_ptr<Transform> transform_at(const Call& call) {
    return call.object<Transform>(1, "the steps", "a transform");
}

Cmvn cmvn_step(const Call& call, Cmvn::Scope scope) {
    Cmvn step{scope, cmvn_options(call, 3)};
    if (const auto stats = std::exchange(step.options.stats, std::nullopt)) step.stats = speech::Statistics(*stats);
    return step;
}

Transform::Step read_step(const Call& call, const std::string& name) {
    if (name == "audio") return {name, speech::steps::Audio{call.number(3, "the rate")}};
    if (name == "fbank") return {name, feature_options(call, 3, speech::FeatureKind::fbank)};
    if (name == "mfcc") return {name, feature_options(call, 3, speech::FeatureKind::mfcc)};
    if (name == "deltas") return {name, delta_options(call, 3)};
    if (name == "cmvn") return {name, cmvn_step(call, Cmvn::Scope::utterance)};
    if (name == "speaker_cmvn") return {name, cmvn_step(call, Cmvn::Scope::speaker)};
    if (name == "global_cmvn") return {name, cmvn_step(call, Cmvn::Scope::global)};
    if (name == "scale") return {name, speech::steps::Scale{call.number(3, "the factor")}};
    if (name == "splice") return {name, speech::steps::Splice{call.integer(3, "left"), call.integer(4, "right")}};
    fail("there is no such step");
}

// (steps, name, arguments...)
int add_step(Call& call) {
    const std::string name = call.string(2, "the name");
    try {
        transform_at(call)->steps.push_back(read_step(call, name));
    } catch (const Error& error) {
        fail(name, ": ", error.what());
    }
    return 0;
}

// The options of the named step, each at its default. One whose default is nothing is left out.
int defaults(Call& call) {
    const std::string name = call.string(1, "the name");
    lua_newtable(call.L);
    if (name == "fbank" || name == "mfcc") {
        const speech::FeatureOptions options(name == "fbank" ? speech::FeatureKind::fbank : speech::FeatureKind::mfcc);
        for (const speech::FeatureOption& option : options_of(options.kind)) {
            std::visit([&](auto member) { call.set_field(option.name, options.*member); }, option.member);
        }
    } else if (name == "deltas") {
        const speech::DeltaOptions options;
        call.set_field("delta_order", options.order);
        call.set_field("delta_window", options.window);
        call.set_field("truncate", options.truncate);
    } else if (name.ends_with("cmvn")) {
        const speech::CmvnOptions options;
        call.set_field("norm_means", options.norm_means);
        call.set_field("norm_vars", options.norm_vars);
        call.set_field("reverse", options.reverse);
    }
    return 1;
}

// (steps, count, input, speaker's stats, rate, name). The last two are for samples from a file.
template <auto kApply>
int apply(Call& call) {
    const auto transform = transform_at(call);
    const Index count = call.integer(2, "the count");
    if (count < 0 || count > transform->size()) call.reject(2, "the count", "that of some of the steps");
    speech::Recording input{call.matrix(3, "the input")};
    std::optional<speech::Statistics> speaker;
    if (!call.is_absent(4)) speaker.emplace(call.matrix(4, "speaker_stats"));
    if (!call.is_absent(5)) {
        input.rate = call.number(5, "the rate");
        input.name = call.string(6, "the name");
    }
    return call.push(((*transform).*kApply)(input, count, {.speaker = speaker ? &*speaker : nullptr}));
}

const Bindings kRegistered([] {
    define("transform",
           {{"new", [](Call& call) { return call.push_object("transform", std::make_shared<Transform>()); }},
            {"add_step", add_step},
            {"defaults", defaults},
            {"apply", apply<&Transform::apply>},
            {"apply_to_entry", apply<&Transform::apply_to_entry>}});
});

}  // namespace
}  // namespace nerv::bind
