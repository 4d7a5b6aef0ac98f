// Ops on packed batches of utterances, laid out as kernels/utterances.h says.
#pragma once

#include "core/matrix.h"
#include "kernels/utterances.h"

namespace nerv::ops {

struct Packed {
    const Matrix& rows;
    const Matrix& starts;  ///< a column of Int: each utterance's first row, and then the last's end
};

/// The starts of what a window makes of utterances of these lengths, each taken to be at most `most_frames`.
void starts(const Matrix& out, const Matrix& lengths, Index most_frames, const kernels::Window& window);

/// `out` is a column of Int.
void row_map(kernels::RowMap::Kind kind, const Matrix& out, const Matrix& starts);

/// out[i] = in[rows[i]], or zeros where that is no row of `in`. `rows` is a column of Int.
void take_rows(const Matrix& out, const Matrix& in, const Matrix& rows);

/// The columns of each utterance, reduced to a row of `out`.
void reduce_utterances(Reduction reduction, const Matrix& out, const Matrix& in, const Matrix& starts);

/// The sums of Float or BFloat16 columns, as Float; with `centres`, of the squares of their distances from its rows.
void sum_utterances(const Matrix& out, Packed in, const Matrix* centres);

/// Zeroes the rows after the last utterance.
void zero_tail(const Matrix& batch, const Matrix& starts);

void unfold(Packed out, Packed in, const kernels::Window& window);
void fold(Packed out, Packed in, const kernels::Window& window);

/// `kernel` gives the numbers and sizes of the bands.
void mask_bands(const Matrix& out, Packed in, const Matrix& draws, kernels::MaskBands kernel);

/// The elements of a column of Int that has `count` of them, on the device of `user`.
std::int32_t* int_column(const Matrix& column, Index count, const Matrix& user);

}  // namespace nerv::ops
