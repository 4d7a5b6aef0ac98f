#include "speech/plan.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <numbers>

#include "ops/copy.h"
#include "speech/stft.h"

namespace nerv::speech {
namespace {

using kernels::Features;

constexpr std::size_t kPlansKept = 8;
constexpr int kLongestFrame = 1 << 16;
constexpr int kLongestShift = 1 << 30;

int count_samples(const char* name, float milliseconds, float rate, int least, int most) {
    const double count = std::trunc(rate * 0.001 * milliseconds);
    if (count < least || count > most) {
        fail(name, " = ", milliseconds, " ms is ", count, " samples at ", rate, " Hz, but must be from ", least, " to ",
             most);
    }
    return static_cast<int>(count);
}

std::vector<kernels::RealFft::Root> roots_for(int size) {
    const Matrix table = ops::brought_to(fourier_roots(size), kHost, Type::Float);
    const auto* roots = table.view().row<kernels::RealFft::Root>(0);
    return {roots, roots + kernels::RealFft::table_length(size)};
}

}  // namespace

std::shared_ptr<const Plan> Plan::of(const FeatureOptions& options, Device device) {
    thread_local std::deque<std::shared_ptr<const Plan>> recent;
    for (const auto& plan : recent) {
        if (plan->options_ == options && plan->device_ == device) return plan;
    }
    recent.push_front(std::make_shared<const Plan>(options, device));
    if (recent.size() > kPlansKept) recent.pop_back();
    return recent.front();
}

Plan::Plan(const FeatureOptions& options, Device device) : options_(options), device_(device) {
    plan_frames();
    switch (options.kind) {
        case FeatureKind::fbank: plan_fbank(); break;
        case FeatureKind::mfcc: plan_mfcc(); break;
        case FeatureKind::spectrogram: plan_spectrogram(); break;
    }
    if (options.use_energy && !options.return_raw_fft) plan_energy();
}

void Plan::plan_frames() {
    const float rate = options_.sample_frequency;
    const int length = count_samples("frame_length", options_.frame_length, rate, 2, kLongestFrame);
    const int shift = count_samples("frame_shift", options_.frame_shift, rate, 1, kLongestShift);
    const float preemphasis = options_.preemphasis_coefficient;
    if (preemphasis < 0 || preemphasis > 1) fail("preemphasis_coefficient must be from 0 to 1, not ", preemphasis);
    if (options_.dither < 0) fail("dither must not be negative, but is ", options_.dither);
    if (!options_.round_to_power_of_two && length % 2 != 0) {
        fail("without round_to_power_of_two a frame must have an even number of samples, not ", length);
    }
    const int padded = static_cast<int>(std::bit_ceil(static_cast<unsigned>(length)));

    settings_.frame_length = length;
    settings_.frame_shift = shift;
    settings_.frame_offset = options_.snip_edges ? 0 : shift / 2 - length / 2;
    settings_.dither = options_.dither;
    settings_.remove_mean = options_.remove_dc_offset;
    settings_.preemphasis = preemphasis;
    settings_.fft.size = options_.round_to_power_of_two ? padded : length;
    window_ = {device_, window(options_, length)};
    roots_ = {device_, roots_for(settings_.fft.size)};
}

void Plan::plan_fbank() {
    std::vector<Band> filters = mel_filters(options_, settings_.fft.size);
    // A band without weights keeps a column free for the energy.
    if (options_.use_energy) filters.emplace(options_.htk_compat ? filters.end() : filters.begin());
    mel_ = {device_, filters};
    settings_.spectrum = options_.use_power ? Features::power : Features::magnitude;
    settings_.take_log = options_.use_log_fbank;
    settings_.width = static_cast<int>(filters.size());
}

void Plan::plan_mfcc() {
    mel_ = {device_, mel_filters(options_, settings_.fft.size)};
    cepstra_ = {device_, cepstral_basis(options_)};
    settings_.spectrum = Features::power;
    settings_.take_log = true;
    settings_.width = static_cast<int>(options_.num_ceps);
}

void Plan::plan_spectrogram() {
    settings_.spectrum = options_.return_raw_fft ? Features::complex : Features::power;
    settings_.take_log = !options_.return_raw_fft;
    settings_.width = options_.return_raw_fft ? settings_.fft.size : settings_.fft.size / 2 + 1;
}

void Plan::plan_energy() {
    settings_.energy = options_.raw_energy ? Features::before_window : Features::after_window;
    settings_.energy_column = options_.htk_compat ? settings_.width - 1 : 0;
    settings_.energy_floor = options_.energy_floor;
}

Index Plan::count_frames(Index samples) const {
    const Index shift = settings_.frame_shift;
    if (!options_.snip_edges) return (samples + shift / 2) / shift;
    return samples < settings_.frame_length ? 0 : 1 + (samples - settings_.frame_length) / shift;
}

Features Plan::kernel(const kernels::Batch& batch) const {
    Features kernel = settings_;
    kernel.batch = batch;
    kernel.window = window_.data();
    kernel.fft.roots = roots_.data();
    kernel.mel = mel_.get();
    kernel.cepstra = cepstra_.get();
    return kernel;
}

Plan::BandTables::BandTables(Device device, const std::vector<Band>& bands) : count_(static_cast<int>(bands.size())) {
    std::vector<kernels::Bands::Run> runs;
    std::vector<float> weights;
    for (const Band& band : bands) {
        weights.resize(std::max(weights.size(), band.weights.size() * bands.size()));
        for (std::size_t k = 0; k < band.weights.size(); ++k) weights[k * bands.size() + runs.size()] = band.weights[k];
        runs.push_back({band.first, static_cast<int>(band.weights.size())});
    }
    runs_ = {device, runs};
    weights_ = {device, weights};
}

}  // namespace nerv::speech
