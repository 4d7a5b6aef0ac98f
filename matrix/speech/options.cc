#include "speech/options.h"

#include <span>

namespace nerv::speech {
namespace {

#define NERV_OPTION(name, help) {#name, &FeatureOptions::name, help}

constexpr FeatureOption kFrameOptions[] = {
    NERV_OPTION(sample_frequency, "samples a second; by default, those of the first file"),
    NERV_OPTION(allow_downsample, "resample a file whose rate is higher"),
    NERV_OPTION(allow_upsample, "resample a file whose rate is lower"),
    NERV_OPTION(channel, "which channel to use, from 0; -1 is the first too"),
    NERV_OPTION(frame_length, "in milliseconds"),
    NERV_OPTION(frame_shift, "in milliseconds"),
    NERV_OPTION(snip_edges, "keep only whole frames; if false, mirror the signal at its ends"),
    NERV_OPTION(dither, "the deviation of added noise, in steps of a 16-bit sample"),
    NERV_OPTION(remove_dc_offset, "subtract each frame's mean"),
    NERV_OPTION(preemphasis_coefficient, "how much of the previous sample to subtract"),
    NERV_OPTION(window_type, "povey, hamming, hanning, sine, blackman or rectangular"),
    NERV_OPTION(blackman_coeff, "the constant term of the Blackman window"),
    NERV_OPTION(round_to_power_of_two, "pad each frame to a power of two"),
    NERV_OPTION(raw_energy, "measure energy before pre-emphasis and the window"),
    NERV_OPTION(energy_floor, "the least energy of a frame"),
    NERV_OPTION(subtract_mean, "subtract each utterance's mean from its features"),
};

constexpr FeatureOption kMelOptions[] = {
    NERV_OPTION(num_mel_bins, "how many mel filters"),
    NERV_OPTION(low_freq, "where the first filter starts, in Hz"),
    NERV_OPTION(high_freq, "where the last filter ends; if not positive, from the Nyquist frequency"),
    NERV_OPTION(vtln_warp, "the warp factor for vocal tract length"),
    NERV_OPTION(vtln_low, "the lower knee of the warp, in Hz"),
    NERV_OPTION(vtln_high, "the upper knee; if negative, from the Nyquist frequency"),
    NERV_OPTION(use_energy, "give the log energy: before the filters, or in place of C0"),
    NERV_OPTION(htk_compat, "put the energy or C0 last, and scale C0 as HTK does"),
};

constexpr FeatureOption kFbankOptions[] = {
    NERV_OPTION(use_log_fbank, "take the logarithm of each filter's output"),
    NERV_OPTION(use_power, "filter the power spectrum; if false, the magnitudes"),
};

constexpr FeatureOption kMfccOptions[] = {
    NERV_OPTION(num_ceps, "how many cepstra, with C0"),
    NERV_OPTION(cepstral_lifter, "the length of the lifter; 0 for none"),
};

constexpr FeatureOption kSpectrogramOptions[] = {
    NERV_OPTION(return_raw_fft, "give the complex spectrum, not its log power"),
};

#undef NERV_OPTION

std::vector<FeatureOption> joined(std::initializer_list<std::span<const FeatureOption>> groups) {
    std::vector<FeatureOption> all;
    for (const auto group : groups) all.insert(all.end(), group.begin(), group.end());
    return all;
}

}  // namespace

const std::vector<FeatureOption>& options_of(FeatureKind kind) {
    static const std::vector<FeatureOption> by_kind[] = {joined({kFrameOptions, kMelOptions, kFbankOptions}),
                                                         joined({kFrameOptions, kMelOptions, kMfccOptions}),
                                                         joined({kFrameOptions, kSpectrogramOptions})};
    return by_kind[static_cast<int>(kind)];
}

}  // namespace nerv::speech
