// Batches of utterances, as the rows of one matrix. In a padded batch, B utterances take T frames each, and frame t of
// utterance b is row t B + b. In a packed batch they lie end to end, and any rows after the last are padding. No kernel
// here reads a padded row, and each writes zeros in those of its output.
#pragma once

#include "core/view.h"
#include "kernels/reduce.h"

namespace nerv::kernels {

/// Where the frames of each utterance lie. The numbers are in the memory of the kernel's device, so nothing on the host
/// has seen them, and they are kept within the matrix here. Without any, each utterance has all its frames.
struct Lengths {
    struct Place {
        Index utterance, frame;  ///< in a padded row, the frame is past the utterance's end
    };

    const std::int32_t* data = nullptr;
    Index step = 0;
    Index count = 1;
    Index frames = 0;                      ///< T, or all the rows of a packed batch
    const std::int32_t* starts = nullptr;  ///< of a packed batch: each utterance's first row, and then the last's end

    static NERV_SHARED Index within(Index number, Index most) {
        if (number < 0) return 0;
        return number < most ? number : most;
    }
    NERV_SHARED Index start(Index utterance) const { return within(starts[utterance], frames); }

    NERV_SHARED Index operator[](Index utterance) const {
        if (starts != nullptr) return within(start(utterance + 1) - start(utterance), frames);
        return data == nullptr ? frames : within(data[utterance * step], frames);
    }

    NERV_SHARED Index row(Index utterance, Index frame) const {
        return starts != nullptr ? start(utterance) + frame : frame * count + utterance;
    }

    NERV_SHARED Place place(Index row) const {
        if (starts == nullptr) return {row % count, row / count};
        unsigned low = 0;
        for (auto high = static_cast<unsigned>(count); high - low > 1;) {
            const unsigned middle = (low + high) / 2;
            (starts[middle] <= row ? low : high) = middle;
        }
        return {low, row - start(low)};
    }

    NERV_SHARED bool holds(Place at) const { return at.frame >= 0 && at.frame < (*this)[at.utterance]; }
    NERV_SHARED Index row_or_none(Place at) const { return holds(at) ? row(at.utterance, at.frame) : -1; }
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

/// The `starts` of a packed batch of what a window makes of some utterances.
struct Starts {
    std::int32_t* out;
    Lengths lengths;
    Window window;

    NERV_SHARED Index frames_of(Index utterance) const { return window.frames_from(lengths[utterance]); }
};

/// For each element of `out`, a row of another matrix, or -1.
struct RowMap {
    enum Kind : std::uint8_t {
        owners,        ///< for each packed row, its utterance
        packing,       ///< for each packed row, its row in a padded batch
        padding,       ///< for each row of a padded batch, its packed row
        by_utterance,  ///< for an equal share of `out` for each utterance, the packed rows of its frames
    };

    Kind kind;
    std::int32_t* out;
    Index size;
    Lengths packed;

    NERV_SHARED Index at(Index k) const {
        const Index count = packed.count;
        if (kind == padding) return packed.row_or_none({k % count, k / count});
        if (kind == by_utterance) return packed.row_or_none({k / (size / count), k % (size / count)});
        const Lengths::Place place = packed.place(k);
        if (!packed.holds(place)) return -1;
        return kind == owners ? place.utterance : place.frame * count + place.utterance;
    }
};

/// out[i] = in[rows[i]], or zeros where that is no row of `in`.
struct TakeRows {
    View out, in;
    const std::int32_t* rows;

    NERV_SHARED Index source(Index row) const { return rows[row] < in.nrow ? rows[row] : -1; }
};

/// Row b of `out` is the columns of utterance b, each reduced to one value. Both are Float, or both Double.
struct ReduceUtterances {
    Reduction reduction;
    View out, in;
    Lengths lengths;  ///< packed
};

/// out = in, where `window` has made `in` from utterances of these lengths. It may run in place.
struct ZeroPadding {
    View out, in;
    Lengths lengths;
    Window window;

    NERV_SHARED bool keeps(Index row) const {
        const auto [utterance, frame] = lengths.place(row);
        return frame < window.frames_from(lengths[utterance]);
    }
};

/// Two packed batches, where each row of `windows` stands for some rows of `frames`.
struct Windowed {
    Lengths windows, frames;
    Window window;
};

/// Each row of `out` is the frames that its window sees, side by side.
struct Unfold : Windowed {
    View out, in;

    /// The row of `in` behind one tap of a row of `out`, or -1 for zeros.
    NERV_SHARED Index source(Lengths::Place at, Index tap) const {
        const Index seen = at.frame * window.stride + tap * window.dilation - window.left;
        return windows.holds(at) ? frames.row_or_none({at.utterance, seen}) : -1;
    }
};

/// The transpose of Unfold: each frame of `out` is the sum of its copies in `in`.
struct Fold : Windowed {
    View out, in;

    /// The row of `in` that saw a row of `out` through this tap, or -1.
    NERV_SHARED Index source(Lengths::Place at, Index tap) const {
        const Index start = at.frame + window.left - tap * window.dilation;
        const Index frame = window.stride == 1 ? start : start / window.stride;
        return frames.holds(at) && frame * window.stride == start ? windows.row_or_none({at.utterance, frame}) : -1;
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
