#include "speech/filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"

namespace nerv::speech {
namespace {

using std::numbers::pi;

// Keeps the tables of the longest frames within tens of megabytes.
constexpr Index kMostMelBins = 2048;

// `phase` runs from 0 to 2 pi over the frame.
double window_at(const FeatureOptions& options, double phase) {
    const std::string& type = options.window_type;
    if (type == "povey") return std::pow(0.5 - 0.5 * std::cos(phase), 0.85);
    if (type == "hamming") return 0.54 - 0.46 * std::cos(phase);
    if (type == "hanning") return 0.5 - 0.5 * std::cos(phase);
    if (type == "sine") return std::sin(phase / 2);
    if (type == "rectangular") return 1;
    if (type == "blackman") {
        return options.blackman_coeff - 0.5 * std::cos(phase) + (0.5 - options.blackman_coeff) * std::cos(2 * phase);
    }
    fail("window_type must be povey, hamming, hanning, sine, blackman or rectangular, not \"", type, '"');
}

// In float, as in Kaldi: a bin at the very edge of a narrow filter must fall on the same side.
float to_mel(float hertz) { return 1127 * std::log(1 + hertz / 700); }
float to_hertz(float mel) { return 700 * (std::exp(mel / 1127) - 1); }

struct Range {
    float low, high;
};

Range filtered_range(const FeatureOptions& options) {
    const float nyquist = options.sample_frequency / 2;
    const Range range{options.low_freq, options.high_freq > 0 ? options.high_freq : nyquist + options.high_freq};
    if (range.low < 0 || range.high <= range.low || range.high > nyquist) {
        fail("low_freq and high_freq give ", range.low, " to ", range.high, " Hz, which is not a range within 0 to ",
             nyquist, " Hz");
    }
    return range;
}

// Vocal tract length normalization divides frequencies by a factor between two knees, and joins those to the ends of
// the range by straight lines.
class Warp {
public:
    Warp(const FeatureOptions& options, Range range) : factor_(options.vtln_warp), range_(range) {
        const float high = options.vtln_high + (options.vtln_high < 0 ? options.sample_frequency / 2 : 0);
        if (options.vtln_low <= range.low || high <= options.vtln_low || high >= range.high) {
            fail("vtln_low and vtln_high give ", options.vtln_low, " to ", high, " Hz, which is not a range inside ",
                 range.low, " to ", range.high, " Hz");
        }
        knees_ = {options.vtln_low * std::max(1.0F, factor_), high * std::min(1.0F, factor_)};
        if (knees_.low >= knees_.high) fail("vtln_warp must be near 1, not ", factor_);
    }

    float operator()(float hertz) const {
        if (hertz < range_.low || hertz > range_.high) return hertz;
        if (hertz < knees_.low) return along_line(range_.low, knees_.low, hertz);
        return hertz < knees_.high ? hertz / factor_ : along_line(range_.high, knees_.high, hertz);
    }

private:
    float along_line(float end, float knee, float hertz) const {
        return end + (knee / factor_ - end) / (knee - end) * (hertz - end);
    }

    float factor_;
    Range range_;
    Range knees_{};
};

// In mel. Filter k rises from corner k to corner k + 1, and falls to corner k + 2.
std::vector<float> filter_corners(const FeatureOptions& options) {
    const Range range = filtered_range(options);
    const float low = to_mel(range.low);
    const float step = (to_mel(range.high) - low) / static_cast<float>(options.num_mel_bins + 1);
    std::vector<float> corners(options.num_mel_bins + 2);
    for (Index k = 0; k < std::ssize(corners); ++k) corners[k] = low + static_cast<float>(k) * step;
    if (options.vtln_warp != 1) {
        const Warp warp(options, range);
        for (float& corner : corners) corner = to_mel(warp(to_hertz(corner)));
    }
    return corners;
}

}  // namespace

std::vector<float> window(const FeatureOptions& options, int length) {
    std::vector<float> weights(length);
    for (int i = 0; i < length; ++i) weights[i] = static_cast<float>(window_at(options, 2 * pi * i / (length - 1)));
    return weights;
}

std::vector<Band> mel_filters(const FeatureOptions& options, int fft_size) {
    const Index count = options.num_mel_bins;
    const Index most = std::min<Index>(kMostMelBins, fft_size);
    if (count < 3 || count > most) fail("num_mel_bins must be from 3 to ", most, ", not ", count);
    const std::vector<float> corners = filter_corners(options);
    const float bin_width = options.sample_frequency / static_cast<float>(fft_size);
    std::vector<float> bins(fft_size / 2);
    for (int k = 0; k < fft_size / 2; ++k) bins[k] = to_mel(bin_width * static_cast<float>(k));

    std::vector<Band> filters(count);
    for (Index k = 0; k < count; ++k) {
        const float left = corners[k];
        const float centre = corners[k + 1];
        const float right = corners[k + 2];
        auto mel = std::ranges::upper_bound(bins, left);
        filters[k].first = static_cast<int>(mel - bins.begin());
        for (; mel != bins.end() && *mel < right; ++mel) {
            filters[k].weights.push_back(*mel <= centre ? (*mel - left) / (centre - left)
                                                        : (right - *mel) / (right - centre));
        }
        if (filters[k].weights.empty()) {
            fail("num_mel_bins = ", count, " is too many for an FFT of ", fft_size, " points: filter ", k,
                 " covers no bin");
        }
    }
    return filters;
}

std::vector<Band> cepstral_basis(const FeatureOptions& options) {
    const auto bins = static_cast<double>(options.num_mel_bins);
    const double lifter = options.cepstral_lifter;
    if (options.num_ceps < 1 || options.num_ceps > options.num_mel_bins) {
        fail("num_ceps must be from 1 to num_mel_bins (", options.num_mel_bins, "), not ", options.num_ceps);
    }
    std::vector<Band> basis(options.num_ceps);
    for (int k = 0; k < options.num_ceps; ++k) {
        double scale = std::sqrt((k == 0 && !options.htk_compat ? 1 : 2) / bins);
        if (lifter != 0) scale *= 1 + lifter / 2 * std::sin(pi * k / lifter);
        for (int bin = 0; bin < options.num_mel_bins; ++bin) {
            basis[k].weights.push_back(static_cast<float>(scale * std::cos(pi / bins * (bin + 0.5) * k)));
        }
    }
    if (options.htk_compat) std::ranges::rotate(basis, basis.begin() + 1);
    return basis;
}

}  // namespace nerv::speech
