// Stockham's FFT, for any even size. There is no include guard: see features_formulas.h, which includes this.

#undef NERV_UNROLL
#ifdef __CUDACC__
#define NERV_UNROLL _Pragma("unroll")
#else
#define NERV_UNROLL _Pragma("GCC unroll 4")
#endif

template <class V>
struct alignas(2 * sizeof(V)) Complex {
    V re, im;

    NERV_FORMULA Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    NERV_FORMULA Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }

    template <class Root>
    NERV_FORMULA Complex operator*(Root root) const {
        const V cos = constant<V>(root.re);
        const V sin = constant<V>(root.im);
        return {re * cos - im * sin, re * sin + im * cos};
    }

    NERV_FORMULA Complex scaled(V factor) const { return {re * factor, im * factor}; }
    NERV_FORMULA Complex plus_i_times(Complex z) const { return {re - z.im, im + z.re}; }
    NERV_FORMULA Complex minus_i_times(Complex z) const { return {re + z.im, im - z.re}; }
    NERV_FORMULA Complex conjugate() const { return {re, constant<V>(0) - im}; }
};

// Each pass joins `radix` transforms of `done` points into one. The passes of radix 4 and 2 come first, so in them
// `done` is a power of two.
template <class Fft, class V>
NERV_FORMULA void radix_4_pass(Fft fft, int done, Complex<V>* to, const Complex<V>* from) {
    const int part = fft.size / 8;
    const auto* twiddles = fft.roots + Fft::twiddles_at(fft.size, done);
    for (int j = teammate(); j < part; j += team_size()) {
        const int k = j & (done - 1);
        const Complex<V> a = from[j];
        Complex<V> b = from[j + part];
        Complex<V> c = from[j + 2 * part];
        Complex<V> d = from[j + 3 * part];
        if (done > 1) {
            b = b * twiddles[k];
            c = c * twiddles[done + k];
            d = d * twiddles[2 * done + k];
        }
        Complex<V>* out = to + 4 * (j - k) + k;
        out[0] = (a + c) + (b + d);
        out[done] = (a - c).minus_i_times(b - d);
        out[2 * done] = (a + c) - (b + d);
        out[3 * done] = (a - c).plus_i_times(b - d);
    }
}

template <class Fft, class V>
NERV_FORMULA void radix_2_pass(Fft fft, int done, Complex<V>* to, const Complex<V>* from) {
    const int part = fft.size / 4;
    const int root_step = fft.size / (2 * done);
    for (int j = teammate(); j < part; j += team_size()) {
        const int k = j & (done - 1);
        const Complex<V> a = from[j];
        const Complex<V> b = from[j + part] * fft.roots[k * root_step];
        to[2 * j - k] = a + b;
        to[2 * j - k + done] = a - b;
    }
}

// Outputs q and kRadix - q share their products with cosines, and those with sines but for the sign.
template <int kRadix, class Fft, class V>
NERV_FORMULA void odd_radix_pass(Fft fft, int done, Complex<V>* to, const Complex<V>* from) {
    constexpr int kHalf = kRadix / 2;
    const int part = fft.size / (2 * kRadix);
    const int root_step = fft.size / (kRadix * done);
    for (int j = teammate(), k = j % done; j < part;
         j += team_size(), k = team_size() == 1 && k + 1 < done ? k + 1 : j % done) {
        const Complex<V> first = from[j];
        Complex<V> total = first;
        Complex<V> sums[kHalf];
        Complex<V> differences[kHalf];
        NERV_UNROLL
        for (int r = 1; r <= kHalf; ++r) {
            const Complex<V> a = from[j + r * part] * fft.roots[r * k * root_step];
            const Complex<V> b = from[j + (kRadix - r) * part] * fft.roots[(kRadix - r) * k * root_step];
            sums[r - 1] = a + b;
            differences[r - 1] = a - b;
            total = total + sums[r - 1];
        }
        Complex<V>* out = to + kRadix * (j - k) + k;
        out[0] = total;
        NERV_UNROLL
        for (int q = 1; q <= kHalf; ++q) {
            Complex<V> even = first;
            Complex<V> odd{constant<V>(0), constant<V>(0)};
            NERV_UNROLL
            for (int r = 1; r <= kHalf; ++r) {
                const auto root = fft.roots[q * r % kRadix * 2 * part];
                even = even + sums[r - 1].scaled(constant<V>(root.re));
                odd = odd + differences[r - 1].scaled(constant<V>(root.im));
            }
            out[q * done] = even.plus_i_times(odd);
            out[(kRadix - q) * done] = even.minus_i_times(odd);
        }
    }
}

template <class Fft, class V>
NERV_FORMULA void any_radix_pass(Fft fft, int radix, int done, Complex<V>* to, const Complex<V>* from) {
    const int points = fft.size / 2;
    const int joined = radix * done;
    for (int at = teammate(); at < points; at += team_size()) {
        const int root_step = at % joined * (fft.size / joined);
        Complex<V> sum{constant<V>(0), constant<V>(0)};
        for (int j = at / joined * done + at % done, root = 0; j < points; j += points / radix) {
            sum = sum + from[j] * fft.roots[root];
            root += root + root_step < fft.size ? root_step : root_step - fft.size;
        }
        to[at] = sum;
    }
}

/// A frame's values, and as much room again. Each step reads `now`, writes `next`, and flips.
template <class V>
struct WorkAreas {
    V* now;
    V* next;

    NERV_FORMULA void flip() {
        wait_for_team();
        *this = {next, now};
    }
};

/// Transforms the real points in pairs, as complex numbers. `fft_bins` makes their true spectrum of that.
template <class Fft, class V>
NERV_FORMULA void transform_pairs(Fft fft, WorkAreas<V>& work) {
    for (int done = 1, left = fft.size / 2; left > 1; work.flip()) {
        auto* to = reinterpret_cast<Complex<V>*>(work.next);
        const auto* from = reinterpret_cast<const Complex<V>*>(work.now);
        int radix = 3;
        if (left % 4 == 0) {
            radix = 4;
            radix_4_pass(fft, done, to, from);
        } else if (left % 2 == 0) {
            radix = 2;
            radix_2_pass(fft, done, to, from);
        } else if (left % 3 == 0) {
            odd_radix_pass<3>(fft, done, to, from);
        } else if (left % 5 == 0) {
            radix = 5;
            odd_radix_pass<5>(fft, done, to, from);
        } else {
            while (left % radix != 0) radix += 2;
            any_radix_pass(fft, radix, done, to, from);
        }
        done *= radix;
        left /= radix;
    }
}

/// As `transform_pairs`. The transform back is a forward one between two conjugations.
template <class Chirp, class V>
NERV_FORMULA void transform_pairs_by_chirp(const Chirp& by, int count, WorkAreas<V>& work) {
    const auto points = [&] { return reinterpret_cast<Complex<V>*>(work.now); };
    const int padded = by.padded.size / 2;
    for (int k = teammate(); k < padded; k += team_size())
        points()[k] = k < count ? points()[k] * by.chirp[k] : Complex<V>{constant<V>(0), constant<V>(0)};
    for (const bool is_back : {false, true}) {
        wait_for_team();
        transform_pairs(by.padded, work);
        for (int k = teammate(); k < (is_back ? count : padded); k += team_size())
            points()[k] = is_back ? points()[k].conjugate() * by.chirp[k] : (points()[k] * by.filter[k]).conjugate();
    }
    wait_for_team();
}

template <class V>
struct MirroredBins {
    Complex<V> low, high;
};

/// Bins k and size / 2 - k, for k up to size / 4.
template <class Fft, class V>
NERV_FORMULA MirroredBins<V> fft_bins(Fft fft, const V* transformed, int k) {
    const auto* pairs = reinterpret_cast<const Complex<V>*>(transformed);
    const Complex<V> a = pairs[k];
    const Complex<V> b = pairs[k == 0 ? 0 : fft.size / 2 - k];
    const V half = constant<V>(0.5);
    const Complex<V> of_evens{half * (a.re + b.re), half * (a.im - b.im)};
    const Complex<V> of_odds = Complex<V>{half * (a.im + b.im), half * (b.re - a.re)} * fft.roots[k];
    return {of_evens + of_odds, (of_evens - of_odds).conjugate()};
}
