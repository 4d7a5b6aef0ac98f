// What convolutions need beside products and the windows of utterances.h.
#pragma once

#include "kernels/utterances.h"

namespace nerv::kernels {

/// Two packed batches that a window of stride 1 relates, with the rows of `windows` cut into tiles. A tile lies within
/// one utterance, and its frames are a dilation apart, so that each sees its neighbour's frames one tap on.
///
/// The number of tiles follows from the sizes of the matrices alone, so some are empty. The padding gets tiles too.
struct DepthwiseTiles : Windowed {
    static constexpr int kFrames = 64, kChannels = 64;

    struct Tile {
        Index first, count;  ///< its first row, and how many it has
        Index first_seen;    ///< the row of `frames` at the first tap of its first row
        Index begin, end;    ///< its utterance's rows in `frames`; any other stands for zeros

        NERV_SHARED bool sees(Index row) const { return row >= begin && row < end; }
    };

    NERV_SHARED Index reach() const { return kFrames * window.dilation; }
    NERV_SHARED Index tiles() const { return (windows.frames / reach() + windows.count + 1) * window.dilation; }

    /// Whether utterance b's first tile is this one or an earlier one. Each stretch of `reach()` frames has a tile for
    /// each phase, and the utterance's first stretch is start(b) / reach() + b.
    NERV_SHARED bool begins_by(Index b, Index number) const {
        return windows.start(b) < (number / window.dilation - b + 1) * reach();
    }

    /// `b` is the last utterance that begins by it, where the padding counts as one more.
    NERV_SHARED Tile tile(Index number, Index b) const {
        const Index stretch = number / window.dilation;
        const Index start = windows.start(b);
        const Index frame = (stretch - b - start / reach()) * reach() + number % window.dilation;
        const bool is_padding = b == windows.count;
        const Index rest = frame < 0 ? 0 : (is_padding ? windows.frames - start : windows[b]) - frame;
        const Index begin = frames.start(b);
        return {start + frame, Lengths::within(ceil_div(rest, window.dilation), kFrames), begin + frame - window.left,
                begin, is_padding ? begin : begin + frames[b]};
    }
};

/// out[t][c] = the sum over the taps k of weights[k][c] in[t + k dilation - left][c].
///
/// `in` and `weights` are both BFloat16, Float or Double. `out` is of that type, or of the one that it computes in.
struct Depthwise : DepthwiseTiles {
    View out, in, weights;
    bool is_reversed;  ///< the rows of `weights` are taken from the last, as for the gradient at `in`

    NERV_SHARED Index weight_row(Index tap) const { return is_reversed ? window.size - 1 - tap : tap; }
};

/// out[k][c] = the sum over all frames t of errors[t][c] in[t + k dilation - left][c]: the gradient at the weights.
struct DepthwiseGradient : DepthwiseTiles {
    View out, in, errors;
};

/// Each group of the columns of `out` is the frames that a window sees of the same group of `in`, side by side, times
/// those columns of `weights`. All are BFloat16, with rows and groups that start on 16 bytes. The dilation is 1.
/// Only a GPU has this kernel; the host's panels do the same work.
struct GroupedConvolution : DepthwiseTiles {
    static constexpr Index kWidest = 64;

    View out, in, weights;
    Index groups;

    NERV_SHARED Index takes() const { return in.ncol / groups; }
    NERV_SHARED Index gives() const { return out.ncol / groups; }
};

/// Asks whether a GPU can run it.
struct CanConvolveGroups {
    bool* answer;
};

/// Calls `body<T>()` with the type of a depthwise kernel's operands.
template <class Body>
void with_depthwise_type(Type type, const Body& body) {
    with_floating(type, [&]<class T>() {
        if constexpr (!std::is_same_v<T, Half>) body.template operator()<T>();
    });
}

/// A window that goes along the bins of each row. A row of `planes` holds some channels, one after another, of `bins`
/// each. For each of those rows `patches` has one for each place of the window, with each channel's taps side by side.
struct BinWindows {
    View patches, planes;
    Index bins;
    Window window;

    NERV_SHARED Index places() const { return window.frames_from(bins); }
    NERV_SHARED Index channels() const { return planes.ncol / bins; }
};

/// Writes `patches`.
struct UnfoldBins : BinWindows {
    /// Writes one column of the patches of a row.
    template <class T>
    NERV_SHARED void write(Index row, Index col) const {
        const Index channel = col / window.size;
        const T* plane = planes.row<T>(row) + channel * bins;
        const Index count = places();
        T* out = patches.row<T>(row * count) + col;
        Index bin = (col - channel * window.size) * window.dilation - window.left;
        for (Index place = 0; place < count; ++place, bin += window.stride) {
            out[place * patches.stride] = bin >= 0 && bin < bins ? plane[bin] : T{};
        }
    }
};

/// The transpose of UnfoldBins: each element of `planes` is the sum of its copies in `patches`.
struct FoldBins : BinWindows {};

}  // namespace nerv::kernels
