// Matrices here are all Float or all Double, and not empty.
#pragma once

#include "core/view.h"
#include "kernels/fft.h"

namespace nerv::kernels {

/// Forwards, row t of `re` and `im` becomes the spectrum of row t of `frames` times the window. The rows of `frames`
/// may overlap, as those of a signal do. Backwards is the transpose of that linear map, which writes `frames`.
struct FrameSpectra {
    View frames, re, im;
    View window;  ///< a row, as long as a frame
    View roots;   ///< a row: those of RealFftOf, for `points()`, and then those of any ChirpOf
    bool backwards;
    int padded_points;  ///< the size of ChirpOf's real transform, or 0 without one

    /// An odd frame is padded to twice its length, and every other bin is taken.
    NERV_SHARED int spacing() const { return 1 + static_cast<int>(frames.ncol % 2); }
    NERV_SHARED int points() const { return static_cast<int>(frames.ncol) * spacing(); }
    /// How many values each of the two work areas of a frame must hold.
    NERV_SHARED int work_size() const {
        return static_cast<int>(round_up(padded_points > 0 ? padded_points : points() + 2, 4));
    }
};

/// signal[t * hop + n] is the sum of frames[t][n]. `signal` is a column that ends with the last frame, or later.
struct OverlapAdd {
    View signal, frames;
    Index hop;

    template <class T>
    NERV_SHARED void add_up(Index at) const {
        const Index last = at / hop < frames.nrow ? at / hop : frames.nrow - 1;
        double sum = 0;
        for (Index t = last; t >= 0 && at - t * hop < frames.ncol; --t) sum += frames.row<T>(t)[at - t * hop];
        *signal.row<T>(at) = static_cast<T>(sum);
    }
};

}  // namespace nerv::kernels
