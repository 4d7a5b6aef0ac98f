// The features of a frame, written once. There is no include guard: each back end includes this in its namespace.
//
// A team of threads shares the loops over a frame. On the GPU it is some warps, and V is float. On the host it is one
// thread, and V is a vector with a frame in each lane. The back end defines team_size(), teammate(), wait_for_team(),
// team_sum(V) and direction(V turns, V& cos, V& sin).

#include "kernels/fft_formulas.h"

// Kaldi works on the scale of 16-bit samples, and takes the logarithm of nothing smaller than a float's epsilon.
inline constexpr float kFullScale = 32768;
inline constexpr double kLeastBeforeLog = 0x1p-23;

// Where a place lies in a signal that is mirrored at both ends, again and again.
NERV_FORMULA Index mirrored(Index at, Index length) {
    if (at < 0) at = -1 - at;
    if (at >= 2 * length) at %= 2 * length;
    return at < length ? at : 2 * length - 1 - at;
}

/// Puts sample i of a frame at `to[i * kLanes]`.
template <int kLanes>
NERV_FORMULA void load_frame(const kernels::Features& kernel, const View& signal, Index frame, float* to) {
    const Index start = frame * kernel.frame_shift + kernel.frame_offset;
    if (start >= 0 && start + kernel.frame_length <= signal.nrow) {
        const float* from = signal.row<float>(start);
        for (int i = teammate(); i < kernel.frame_length; i += team_size()) to[i * kLanes] = from[i * signal.stride];
        return;
    }
    for (int i = teammate(); i < kernel.frame_length; i += team_size()) {
        to[i * kLanes] = *signal.row<float>(mirrored(start + i, signal.nrow));
    }
}

/// Puts a number from (0, 1] for sample i of a frame at `to[i * kLanes]`.
template <int kLanes>
NERV_FORMULA void load_uniforms(const kernels::Features& kernel, Index utterance, Index frame, float* to) {
    const kernels::Draw draw{kernel.draw.seed, kernel.draw.number + utterance};
    const int quads = (kernel.frame_length + 3) / 4;
    for (int quad = teammate(); quad < quads; quad += team_size()) {
        const kernels::Draw::Words words = draw.words(frame * quads + quad);
        const std::uint64_t bits[] = {words.low, words.low >> 32, words.high, words.high >> 32};
        for (int k = 0; k < 4; ++k) {
            to[(4 * quad + k) * kLanes] = static_cast<float>(static_cast<int>(bits[k] & 0xFFFFFF) + 1) * 0x1p-24F;
        }
    }
}

// Box and Muller's transform makes two normal numbers of two uniform ones.
template <class V>
NERV_FORMULA void add_dither(const kernels::Features& kernel, V* samples, const V* uniforms) {
    for (int i = 2 * teammate(); i < kernel.frame_length; i += 2 * team_size()) {
        const V radius = constant<V>(kernel.dither / kFullScale) * sqrt(constant<V>(-2) * log(uniforms[i]));
        V cos;
        V sin;
        direction(uniforms[i + 1], cos, sin);
        samples[i] = samples[i] + radius * cos;
        if (i + 1 < kernel.frame_length) samples[i + 1] = samples[i + 1] + radius * sin;
    }
    wait_for_team();
}

// Removes the mean, pre-emphasizes, windows and pads. Returns the frame's energy.
template <class V>
NERV_FORMULA V shape_frame(const kernels::Features& kernel, WorkAreas<V>& work) {
    const int length = kernel.frame_length;
    V mean = constant<V>(0);
    if (kernel.remove_mean) {
        for (int i = teammate(); i < length; i += team_size()) mean = mean + work.now[i];
        mean = team_sum(mean) / constant<V>(length);
    }
    const V preemphasis = constant<V>(kernel.preemphasis);
    const bool counts_window = kernel.energy == kernels::Features::after_window;
    V energy = constant<V>(0);
    for (int i = teammate(); i < length; i += team_size()) {
        const V raw = (work.now[i] - mean) * constant<V>(kFullScale);
        const V previous = (work.now[i == 0 ? 0 : i - 1] - mean) * constant<V>(kFullScale);
        const V shaped = (raw - preemphasis * previous) * constant<V>(kernel.window[i]);
        const V counted = counts_window ? shaped : raw;
        energy = energy + counted * counted;
        work.next[i] = shaped;
    }
    for (int i = length + teammate(); i < kernel.fft.size; i += team_size()) work.next[i] = constant<V>(0);
    work.flip();
    return team_sum(energy);
}

// Kaldi's packing: the real bins at 0 and at the Nyquist frequency, then each complex bin between them.
template <class V>
NERV_FORMULA void complex_spectrum(kernels::RealFft fft, WorkAreas<V>& work) {
    auto* to = reinterpret_cast<Complex<V>*>(work.next);
    for (int k = teammate(); k <= fft.size / 4; k += team_size()) {
        const MirroredBins<V> bins = fft_bins(fft, work.now, k);
        to[fft.size / 2 - k] = bins.high;
        to[k] = k == 0 ? Complex<V>{bins.low.re, bins.high.re} : bins.low;
    }
    work.flip();
}

template <class V>
NERV_FORMULA void real_spectrum(kernels::RealFft fft, bool take_root, WorkAreas<V>& work) {
    for (int k = teammate(); k <= fft.size / 4; k += team_size()) {
        const MirroredBins<V> bins = fft_bins(fft, work.now, k);
        const V low = bins.low.re * bins.low.re + bins.low.im * bins.low.im;
        const V high = bins.high.re * bins.high.re + bins.high.im * bins.high.im;
        work.next[fft.size / 2 - k] = take_root ? sqrt(high) : high;
        work.next[k] = take_root ? sqrt(low) : low;
    }
    work.flip();
}

template <class V>
NERV_FORMULA void apply_bands(kernels::Bands bands, WorkAreas<V>& work) {
    for (int band = teammate(); band < bands.count; band += team_size()) {
        const kernels::Bands::Run run = bands.runs[band];
        const float* weight = bands.weights + band;
        V sum = constant<V>(0);
        for (int k = 0; k < run.length; ++k, weight += bands.count) {
            sum = sum + constant<V>(*weight) * work.now[run.first + k];
        }
        work.next[band] = sum;
    }
    work.flip();
}

/// Takes a frame's samples in `work.now` and, with dither, its uniform numbers in `work.next`. Returns its features.
template <class V>
NERV_FORMULA const V* features_of_frame(const kernels::Features& kernel, WorkAreas<V> work) {
    using kernels::Features;
    wait_for_team();
    if (kernel.dither != 0) add_dither(kernel, work.now, work.next);
    const V energy = shape_frame(kernel, work);
    transform_pairs(kernel.fft, work);
    if (kernel.spectrum == Features::complex) {
        complex_spectrum(kernel.fft, work);
    } else {
        real_spectrum(kernel.fft, kernel.spectrum == Features::magnitude, work);
    }
    if (kernel.mel.count > 0) apply_bands(kernel.mel, work);
    if (kernel.take_log) {
        const int count = kernel.mel.count > 0 ? kernel.mel.count : kernel.width;
        for (int k = teammate(); k < count; k += team_size()) {
            work.next[k] = log(larger(work.now[k], constant<V>(kLeastBeforeLog)));
        }
        work.flip();
    }
    if (kernel.cepstra.count > 0) apply_bands(kernel.cepstra, work);
    if (kernel.energy != Features::no_energy && teammate() == 0) {
        const V floored = larger(energy, constant<V>(kernel.energy_floor));
        work.now[kernel.energy_column] = log(larger(floored, constant<V>(kLeastBeforeLog)));
    }
    wait_for_team();
    return work.now;
}
