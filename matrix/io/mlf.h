// HTK master label files: after a line "#!MLF!#", each transcription is a file name, its labels, and a line ".".
#pragma once

#include <vector>

#include "io/source.h"

namespace nerv::io {

/// Times are in units of 100 ns.
struct Label {
    std::string name;
    std::optional<double> start;
    std::optional<double> stop;
    std::optional<double> score;
};

struct Transcription {
    std::string key;
    std::vector<Label> labels;
};

/// Gives the first level of each line, and the first of several alternatives, as HTK's tools do by default.
std::vector<Transcription> read_mlf(Source& source);

}  // namespace nerv::io
