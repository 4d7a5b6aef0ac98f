// Each function takes a list of utterances and returns a list. lua/nerv/speech adds paths and single utterances.
#include "bind/speech/speech.h"

#include <cmath>
#include <limits>

#include "bind/options.h"
#include "bind/registry.h"
#include "speech/features.h"
#include "speech/resample.h"

namespace nerv::bind {
namespace {

using speech::FeatureKind;
using speech::FeatureOptions;

int push_list(const Call& call, const speech::Matrices& list) {
    lua_createtable(call.L, static_cast<int>(list.size()), 0);
    int at = 0;
    for (const Matrix& m : list) {
        call.push(m);
        lua_rawseti(call.L, -2, ++at);
    }
    return 1;
}

void read(const Options& given, const char* key, bool& value) { value = given.flag(key).value_or(value); }
void read(const Options& given, const char* key, Index& value) { value = given.integer(key).value_or(value); }
void read(const Options& given, const char* key, std::string& value) { value = given.string(key).value_or(value); }

void read(const Options& given, const char* key, float& value) {
    const double number = given.number(key).value_or(value);
    if (!(std::abs(number) <= std::numeric_limits<float>::max())) fail(key, " must be a finite float, not ", number);
    value = static_cast<float>(number);
}

// (samples, options, rates, names). The last two have entries for the samples that came from files.
template <FeatureKind kKind>
int features(Call& call) {
    const FeatureOptions options = feature_options(call, 2, kKind);
    if (!call.is(3, LUA_TTABLE) || !call.is(4, LUA_TTABLE)) fail("the rates and the names must be tables");
    std::vector<speech::Recording> recordings;
    for (const Matrix& samples : call.matrices(1, "the audio")) {
        speech::Recording& recording = recordings.emplace_back(speech::Recording{samples});
        const auto number = static_cast<int>(recordings.size());
        lua_rawgeti(call.L, 3, number);
        if (!lua_isnil(call.L, -1)) recording.rate = call.number(-1, "the rate");
        lua_rawgeti(call.L, 4, number);
        if (recording.rate) recording.name = call.bytes(-1, "the name");
        lua_pop(call.L, 2);
    }
    return push_list(call, speech::features(recordings, options));
}

// A list of {name =, default =, help =}, for the command line.
template <FeatureKind kKind>
int describe_options(Call& call) {
    const FeatureOptions defaults(kKind);
    lua_newtable(call.L);
    int at = 0;
    for (const speech::FeatureOption& option : options_of(kKind)) {
        lua_newtable(call.L);
        call.set_field("name", option.name);
        call.set_field("help", option.help);
        std::visit([&](auto member) { call.set_field("default", defaults.*member); }, option.member);
        lua_rawseti(call.L, -2, ++at);
    }
    return 1;
}

int cmvn(Call& call) { return push_list(call, speech::cmvn(call.matrices(1, "the features"), cmvn_options(call, 2))); }

int cmvn_stats(Call& call) { return call.push(speech::cmvn_stats(call.matrices(1, "the features"))); }

int deltas(Call& call) {
    return push_list(call, speech::deltas(call.matrices(1, "the features"), delta_options(call, 2)));
}

int resample(Call& call) {
    const double from = call.number(2, "the old rate");
    const double to = call.number(3, "the new rate");
    return push_list(call, speech::resample(call.matrices(1, "the audio"), from, to));
}

const Bindings kRegistered([] {
    define("speech", {{"fbank", features<FeatureKind::fbank>},
                      {"mfcc", features<FeatureKind::mfcc>},
                      {"spectrogram", features<FeatureKind::spectrogram>},
                      {"cmvn", cmvn},
                      {"cmvn_stats", cmvn_stats},
                      {"deltas", deltas},
                      {"resample", resample}});
    define("speech_options", {{"fbank", describe_options<FeatureKind::fbank>},
                              {"mfcc", describe_options<FeatureKind::mfcc>},
                              {"spectrogram", describe_options<FeatureKind::spectrogram>}});
});

}  // namespace

FeatureOptions feature_options(const Call& call, int at, FeatureKind kind) {
    std::vector<std::string_view> keys;
    for (const speech::FeatureOption& option : options_of(kind)) keys.emplace_back(option.name);
    const Options given(call, at, keys);
    FeatureOptions options(kind);
    for (const speech::FeatureOption& option : options_of(kind)) {
        std::visit([&](auto member) { read(given, option.name, options.*member); }, option.member);
    }
    if (given.number("sample_frequency") && options.sample_frequency <= 0) {
        fail("sample_frequency must be positive, not ", options.sample_frequency);
    }
    return options;
}

speech::CmvnOptions cmvn_options(const Call& call, int at) {
    const Options given(call, at, {"norm_means", "norm_vars", "reverse", "skip_dims", "stats"});
    speech::CmvnOptions options{.skip_dims = given.integers("skip_dims").value_or(std::vector<Index>{}),
                                .stats = given.matrix("stats")};
    read(given, "norm_means", options.norm_means);
    read(given, "norm_vars", options.norm_vars);
    read(given, "reverse", options.reverse);
    return options;
}

speech::DeltaOptions delta_options(const Call& call, int at) {
    const Options given(call, at, {"delta_order", "delta_window", "truncate"});
    speech::DeltaOptions options;
    read(given, "delta_order", options.order);
    read(given, "delta_window", options.window);
    read(given, "truncate", options.truncate);
    return options;
}

}  // namespace nerv::bind
