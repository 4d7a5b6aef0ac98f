#pragma once

#include "bind/call.h"
#include "io/htk/mlf.h"

namespace nerv::bind {

/// Pushes the table that nerv.read_mlf gives.
int push_transcriptions(const Call& call, const io::Mlf& mlf);

}  // namespace nerv::bind
