// The weights that turn a frame into features. Each function refuses options that make no sense for it.
#pragma once

#include <vector>

#include "speech/options.h"

namespace nerv::speech {

/// One output: the weighted sum of a run of inputs.
struct Band {
    int first = 0;
    std::vector<float> weights;
};

std::vector<float> window(const FeatureOptions& options, int length);

/// Triangular filters on the bins of a spectrum, evenly spaced in mel.
std::vector<Band> mel_filters(const FeatureOptions& options, int fft_size);

/// The rows of an orthonormal DCT of the mel energies, liftered and in their final order.
std::vector<Band> cepstral_basis(const FeatureOptions& options);

}  // namespace nerv::speech
