#include "speech/resample.h"

#include <soxr.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "host/parallel.h"
#include "ops/copy.h"

namespace nerv::speech {
namespace {

using std::numbers::pi;

constexpr double kHighestRate = 1e7;
constexpr double kGreatestRatio = 1000;

void require_rates(double from, double to) {
    const auto is_rate = [](double rate) { return rate >= 1 && rate <= kHighestRate; };
    if (is_rate(from) && is_rate(to) && std::max(from / to, to / from) <= kGreatestRatio) return;
    fail("cannot resample from ", from, " to ", to, " Hz: rates must be from 1 to ", kHighestRate,
         ", and within a factor of ", kGreatestRatio);
}

// Both are contiguous, and Float or Double.
void run_soxr(const View& out, const View& in, double from, double to) {
    // soxr buffers all that it is given at once, and counts it in 32 bits.
    constexpr Index kRowsAtOnce = 1 << 14;
    if (out.size() == 0) return;
    const bool is_double = in.type == Type::Double;
    const soxr_datatype_t type = is_double ? SOXR_FLOAT64_I : SOXR_FLOAT32_I;
    const soxr_io_spec_t io = soxr_io_spec(type, type);
    const soxr_quality_spec_t quality = soxr_quality_spec(is_double ? SOXR_VHQ : SOXR_HQ, 0);
    soxr_error_t problem = nullptr;
    const std::unique_ptr<soxr, decltype(&soxr_delete)> resampler(
        soxr_create(from, to, in.ncol, &problem, &io, &quality, nullptr), soxr_delete);
    for (Index read = 0, written = 0; problem == nullptr && written < out.nrow;) {
        // No input tells soxr that the signal has ended.
        const std::byte* next = read < in.nrow ? in.address(read, 0) : nullptr;
        std::size_t taken = 0;
        std::size_t given = 0;
        problem = soxr_process(resampler.get(), next, std::min(kRowsAtOnce, in.nrow - read), &taken,
                               out.address(written, 0), out.nrow - written, &given);
        if (next == nullptr && given == 0) break;
        read += static_cast<Index>(taken);
        written += static_cast<Index>(given);
    }
    if (problem != nullptr) fail("soxr: ", problem);
}

Matrix contiguous_on_host(const Matrix& samples) {
    const Type type = samples.type() == Type::Double ? Type::Double : Type::Float;
    return samples.contiguous() ? ops::brought_to(samples, kHost, type) : ops::copy_as(samples, kHost, type);
}

// The weights of the input samples from `first` on, for one output.
struct Taps {
    Index first = 0;
    std::vector<double> weights;
};

// A low-pass sinc under a Hann window.
class WindowedSinc {
public:
    WindowedSinc(double from, double to)
        : rate_(from), cutoff_(0.99 * std::min(from, to) / 2), half_width_(kZeroCrossings / (2 * cutoff_)) {}

    Taps taps_at(double time) const {
        const auto first = static_cast<Index>(std::ceil((time - half_width_) * rate_));
        const auto last = static_cast<Index>(std::floor((time + half_width_) * rate_));
        std::vector<double> weights;
        for (Index i = first; i <= last; ++i) weights.push_back(weight(static_cast<double>(i) / rate_ - time));
        return {first, weights};
    }

private:
    static constexpr double kZeroCrossings = 6;

    double weight(double lag) const {
        const double sinc = lag == 0 ? 2 * cutoff_ : std::sin(2 * pi * cutoff_ * lag) / (pi * lag);
        return sinc * (1 + std::cos(pi * lag / half_width_)) / 2 / rate_;
    }

    double rate_, cutoff_, half_width_;
};

}  // namespace

void require_samples(const Matrix& samples) {
    if (!is_floating(samples.type())) fail("samples must be of a floating type and in [-1, 1), not ", samples);
    if (samples.nrow() > 0 && samples.ncol() > samples.nrow()) {
        fail(samples, " has more channels than samples; samples go in rows, so use m:trans()");
    }
}

Matrices resample(const Matrices& recordings, double from, double to) {
    require_rates(from, to);
    Matrices results;
    for (const Matrix& samples : recordings) {
        require_samples(samples);
        const Matrix in = contiguous_on_host(samples);
        const Matrix out(kHost, in.type(), std::llround(static_cast<double>(in.nrow()) * to / from), in.ncol());
        run_soxr(out.view(), in.view(), from, to);
        results.push_back(ops::brought_to(out, samples.device(), samples.type()));
    }
    return results;
}

Matrix resample_as_kaldi(const Matrix& signal, double from, double to) {
    require_rates(from, to);
    // The weights repeat after `period_out` outputs, which span `period_in` inputs.
    const auto rate_in = static_cast<Index>(from);
    const auto rate_out = static_cast<Index>(to);
    const Index period_in = rate_in / std::gcd(rate_in, rate_out);
    const Index period_out = rate_out / std::gcd(rate_in, rate_out);
    const WindowedSinc filter(std::trunc(from), std::trunc(to));

    const Matrix source = ops::brought_to(signal, kHost, Type::Float);
    const Matrix result = source.like(ceil_div(source.nrow() * period_out, period_in), 1);
    const View in = source.view();
    const View out = result.view();
    std::vector<Taps> phases(std::min(period_out, out.nrow));
    for (Index i = 0; i < std::ssize(phases); ++i) phases[i] = filter.taps_at(static_cast<double>(i) / std::trunc(to));
    host::parallel_for(out.nrow, 32 * std::max(in.nrow, out.nrow), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) {
            const auto& [offset, weights] = phases[i % period_out];
            const Index start = i / period_out * period_in + offset;
            double sum = 0;
            for (Index k = std::max<Index>(0, -start); k < std::min(std::ssize(weights), in.nrow - start); ++k) {
                sum += weights[k] * *in.row<float>(start + k);
            }
            *out.row<float>(i) = static_cast<float>(sum);
        }
    });
    return ops::brought_to(result, signal.device(), Type::Float);
}

}  // namespace nerv::speech
