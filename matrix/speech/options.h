// The options of Kaldi's compute-fbank-feats, compute-mfcc-feats and compute-spectrogram-feats.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/types.h"

namespace nerv::speech {

enum class FeatureKind : std::uint8_t { fbank, mfcc, spectrogram };

/// options.cc says what each means. Numbers are floats as Kaldi's are, because frame sizes depend on their rounding.
struct FeatureOptions {
    explicit FeatureOptions(FeatureKind wanted) : kind(wanted), use_energy(wanted != FeatureKind::fbank) {}

    bool operator==(const FeatureOptions&) const = default;

    FeatureKind kind;

    float sample_frequency = 0;  ///< 0 until it is known
    bool allow_downsample = false;
    bool allow_upsample = false;
    Index channel = -1;

    float frame_length = 25;
    float frame_shift = 10;
    bool snip_edges = true;
    float dither = 0;
    bool remove_dc_offset = true;
    float preemphasis_coefficient = 0.97F;
    std::string window_type = "povey";
    float blackman_coeff = 0.42F;
    bool round_to_power_of_two = true;

    Index num_mel_bins = 23;
    float low_freq = 20;
    float high_freq = 0;
    float vtln_warp = 1;
    float vtln_low = 100;
    float vtln_high = -500;

    bool use_energy;
    bool raw_energy = true;
    float energy_floor = 0;
    bool htk_compat = false;
    bool subtract_mean = false;

    bool use_log_fbank = true;
    bool use_power = true;
    Index num_ceps = 13;
    float cepstral_lifter = 22;
    bool return_raw_fft = false;
};

struct FeatureOption {
    template <class... T>
    using MemberOfType = std::variant<T FeatureOptions::*...>;

    const char* name;
    MemberOfType<float, Index, bool, std::string> member;
    const char* help;
};

/// The options that a kind of feature takes.
const std::vector<FeatureOption>& options_of(FeatureKind kind);

}  // namespace nerv::speech
