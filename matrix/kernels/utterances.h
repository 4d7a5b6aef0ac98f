// Batches of utterances. B of them, padded to T frames, are the rows of one matrix: frame t of utterance b is row
// t B + b. No kernel here reads a padded row, and each writes zeros in those of its output.
#pragma once

#include "core/view.h"

namespace nerv::kernels {

/// The frames of each utterance, in the memory of the kernel's device. Without data, each has them all.
struct Lengths {
    const std::int32_t* data = nullptr;
    Index step = 0;
    Index count = 1;
    Index frames = 0;

    /// Kept within [0, frames], because nothing on the host has seen the values.
    NERV_SHARED Index operator[](Index utterance) const {
        const Index length = data == nullptr ? frames : data[utterance * step];
        if (length < 0) return 0;
        return length < frames ? length : frames;
    }
};

/// Output frame t sees the input frames t stride + tap dilation - left, for each tap in [0, size). An utterance is
/// taken to have `left` frames of zeros before it, and `right` after it.
struct Window {
    Index size = 1, dilation = 1, stride = 1, left = 0, right = 0;

    NERV_SHARED Index frames_from(Index length) const {
        const Index room = length + left + right - (size - 1) * dilation - 1;
        return length == 0 || room < 0 ? 0 : room / stride + 1;
    }
};

/// out = in, where `window` has made `in` from utterances of these lengths. It may run in place.
struct ZeroPadding {
    View out, in;
    Lengths lengths;
    Window window;

    NERV_SHARED bool keeps(Index row) const {
        return row / lengths.count < window.frames_from(lengths[row % lengths.count]);
    }
};

/// Each row of `out` is the frames that its window sees, side by side.
struct Unfold {
    View out, in;
    Lengths lengths;
    Window window;

    /// The row of `in` behind one tap of a row of `out`, or -1 for zeros.
    NERV_SHARED Index source(Index row, Index tap) const {
        const Index frame = row / lengths.count;
        const Index utterance = row - frame * lengths.count;
        const Index length = lengths[utterance];
        const Index seen = frame * window.stride + tap * window.dilation - window.left;
        return seen >= 0 && seen < length && frame < window.frames_from(length) ? seen * lengths.count + utterance : -1;
    }
};

/// The transpose of Unfold: each frame of `out` is the sum of its copies in `in`. The lengths are those of `out`.
struct Fold {
    View out, in;
    Lengths lengths;
    Window window;

    /// The row of `in` that saw a row of `out` through this tap, or -1.
    NERV_SHARED Index source(Index row, Index tap) const {
        const Index seen = row / lengths.count;
        const Index utterance = row - seen * lengths.count;
        const Index length = lengths[utterance];
        const Index start = seen + window.left - tap * window.dilation;
        const Index frame = start / window.stride;
        const bool exists = start >= 0 && frame * window.stride == start && frame < window.frames_from(length);
        return seen < length && exists ? frame * lengths.count + utterance : -1;
    }
};

/// out = in, with zeros in some bands of frames and some bands of columns of each utterance. It may run in place.
struct MaskBands {
    struct Band {
        Index first, stop;
    };

    View out, in;
    Lengths lengths;
    View draws;  ///< Float in [0, 1): a row for each utterance, and two columns for each band, those of frames first
    Index frame_bands, most_frames;
    double most_share;  ///< of its utterance's frames, that a band may take
    Index most_columns;

    NERV_SHARED Index bands() const { return draws.ncol / 2; }

    /// Its width is uniform from 0 to the most allowed, and its place among those where it fits.
    NERV_SHARED Band band(Index utterance, Index number) const {
        const bool of_frames = number < frame_bands;
        const Index extent = of_frames ? lengths[utterance] : in.ncol;
        const Index room = of_frames ? static_cast<Index>(most_share * static_cast<double>(extent)) : extent;
        const Index most = of_frames ? most_frames : most_columns;
        const float* draw = draws.row<float>(utterance) + 2 * number;
        const Index width = below((most < room ? most : room) + 1, draw[0]);
        const Index first = below(extent - width + 1, draw[1]);
        return {first, first + width};
    }

    static NERV_SHARED Index below(Index limit, float draw) {
        return draw >= 0 && draw < 1 ? static_cast<Index>(static_cast<double>(limit) * draw) : 0;
    }
};

}  // namespace nerv::kernels
