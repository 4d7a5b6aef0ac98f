// The tables of options of nerv.speech, which the steps of a transform take too.
#pragma once

#include "bind/call.h"
#include "speech/cmvn.h"
#include "speech/deltas.h"
#include "speech/options.h"

namespace nerv::bind {

speech::FeatureOptions feature_options(const Call& call, int at, speech::FeatureKind kind);
speech::CmvnOptions cmvn_options(const Call& call, int at);
speech::DeltaOptions delta_options(const Call& call, int at);

}  // namespace nerv::bind
