#include <complex>
#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "kernels/attention.h"

namespace nerv::host {
namespace {

using kernels::Pairing;
using kernels::Rotate;

// The cosines and sines of one position after another. A step is a product, which costs far less than a sine.
template <class C>
class Angles {
public:
    explicit Angles(const Rotate& kernel) : cosines_(kernel.width / 2), sines_(kernel.width / 2) {
        for (int pair = 0; pair < kernel.width / 2; ++pair) {
            const double rate = (kernel.is_inverse ? -1 : 1) * kernels::angular_rate(pair, kernel.width);
            turns_.push_back({rate, std::polar(1.0, rate)});
        }
    }

    void move_to(int position) {
        // Errors would add up over a long utterance.
        const bool steps = position == position_ + 1 && position % 256 != 0;
        for (std::size_t pair = 0; pair < turns_.size(); ++pair) {
            auto& [rate, step, now] = turns_[pair];
            now = steps ? now * step : std::polar(1.0, rate * position);
            cosines_[pair] = static_cast<C>(now.real());
            sines_[pair] = static_cast<C>(now.imag());
        }
        position_ = position;
    }

    void rotate(C* head) const {
        const std::size_t half = turns_.size();
#pragma omp simd
        for (std::size_t c = 0; c < half; ++c) {
            const C a = head[c];
            const C b = head[c + half];
            head[c] = a * cosines_[c] - b * sines_[c];
            head[c + half] = b * cosines_[c] + a * sines_[c];
        }
    }

private:
    struct Turn {
        double rate;
        std::complex<double> step, now;
    };

    std::vector<Turn> turns_;
    std::vector<C> cosines_, sines_;
    int position_ = std::numeric_limits<int>::min();
};

template <class C>
void rotate_rows(const Rotate& kernel, Index first, Index stop) {
    const Index ncol = kernel.in.ncol;
    const bool converts = kernel.in.type != type_of<C>();
    std::vector<C> staged(converts ? ncol : 0);
    Angles<C> angles(kernel);
    for (int utterance = 0; utterance <= kernel.pairings.count(); ++utterance) {
        const Pairing pairing = kernel.pairings[utterance];
        const Index end = std::min<Index>(stop, pairing.query_row + pairing.queries);
        for (Index i = std::max<Index>(first, pairing.query_row); i < end; ++i) {
            if (pairing.is_tail) {
                std::fill_n(kernel.out.address(i, 0), ncol * size_of(kernel.out.type), std::byte{});
                continue;
            }
            C* row = converts ? staged.data() : kernel.out.row<C>(i);
            if (static_cast<void*>(row) != kernel.in.address(i, 0))
                copy_block(view_of(row, 1, ncol), kernel.in.block(i, 0, 1, ncol));
            if (const C* bias = kernel.bias.row<C>(0)) {
#pragma omp simd
                for (Index c = 0; c < ncol; ++c) row[c] += bias[c];
            }
            angles.move_to(static_cast<int>(i) - pairing.query_row + pairing.shift);
            for (int c = 0; c < kernel.turned; c += kernel.width) angles.rotate(row + c);
            if (converts) copy_block(kernel.out.block(i, 0, 1, ncol), view_of(row, 1, ncol));
        }
    }
}

void rotate(const Rotate& kernel) {
    const auto rows = kernel.in.type == Type::Double ? rotate_rows<double> : rotate_rows<float>;
    parallel_for(kernel.in.nrow, 2 * kernel.in.size(), [&](Index first, Index stop) { rows(kernel, first, stop); });
}

void sinusoids(const kernels::Sinusoids& kernel) {
    parallel_for(kernel.out.nrow, 64 * kernel.out.size(), [&](Index first, Index stop) {
        for (Index row = first; row < stop; ++row) {
            for (int pair = 0; pair < kernel.out.ncol / 2; ++pair) kernel.write(row, pair);
        }
    });
}

const HostKernels kRegistered(rotate, sinusoids);

}  // namespace
}  // namespace nerv::host
