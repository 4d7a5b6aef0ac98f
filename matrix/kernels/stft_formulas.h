// The steps of FrameSpectra for one frame. Included as features_formulas.h is. A spectrum is the real
// parts followed by the imaginary ones.
//
// Backwards uses the forward FFT too. The Hartley transform, Re F - Im F, is its own inverse and takes real points.

#include "kernels/fft_formulas.h"

template <class T>
NERV_FORMULA void load_points(const kernels::FrameSpectra& kernel, Index t, T* area) {
    const int length = static_cast<int>(kernel.frames.ncol);
    if (kernel.backwards) {
        const T* re = kernel.re.row<T>(t);
        const T* im = kernel.im.row<T>(t);
        for (int k = teammate(); 2 * k <= length; k += team_size()) {
            const bool is_real = k == 0 || 2 * k == length;
            area[k] = is_real ? re[k] : (re[k] - im[k]) / 2;
            if (!is_real) area[length - k] = (re[k] + im[k]) / 2;
        }
    } else {
        const T* frame = kernel.frames.row<T>(t);
        const T* window = kernel.window.row<T>(0);
        for (int i = teammate(); i < length; i += team_size()) area[i] = frame[i] * window[i];
    }
    for (int i = length + teammate(); i < kernel.points(); i += team_size()) area[i] = 0;
}

/// Returns the spectrum of the points in `work.now`.
template <class T, class V>
NERV_FORMULA V* spectrum_of(const kernels::FrameSpectra& kernel, WorkAreas<V> work) {
    using Fft = kernels::RealFftOf<T>;
    const Fft fft{kernel.points(), kernel.roots.row<typename Fft::Root>(0)};
    const int half = fft.size / 2;
    wait_for_team();
    if (kernel.padded_points == 0) {
        transform_pairs(fft, work);
    } else {
        transform_pairs_by_chirp(kernels::ChirpOf<T>::after(fft, kernel.padded_points), half, work);
    }
    V* re = work.next;
    V* im = re + half + 1;
    for (int k = teammate(); 2 * k <= half; k += team_size()) {
        const MirroredBins<V> bins = fft_bins(fft, work.now, k);
        re[half - k] = bins.high.re;
        im[half - k] = bins.high.im;
        re[k] = bins.low.re;
        im[k] = bins.low.im;
    }
    wait_for_team();
    return re;
}

template <class T>
NERV_FORMULA void store_results(const kernels::FrameSpectra& kernel, Index t, const T* spectrum) {
    const int length = static_cast<int>(kernel.frames.ncol);
    const int step = kernel.spacing();
    const T* imaginary = spectrum + kernel.points() / 2 + 1;
    if (kernel.backwards) {
        T* frame = kernel.frames.row<T>(t);
        const T* window = kernel.window.row<T>(0);
        for (int n = teammate(); 2 * n <= length; n += team_size()) {
            frame[n] = window[n] * (spectrum[n * step] - imaginary[n * step]);
            if (n > 0) frame[length - n] = window[length - n] * (spectrum[n * step] + imaginary[n * step]);
        }
    } else {
        T* re = kernel.re.row<T>(t);
        T* im = kernel.im.row<T>(t);
        for (int k = teammate(); 2 * k <= length; k += team_size()) {
            re[k] = spectrum[k * step];
            im[k] = imaginary[k * step];
        }
    }
}
