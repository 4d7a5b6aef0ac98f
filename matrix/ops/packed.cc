#include "ops/packed.h"

#include "core/kernel.h"
#include "kernels/utterance_sums.h"
#include "ops/checks.h"
#include "ops/utterances.h"

namespace nerv::ops {
namespace {

using kernels::Lengths;
using kernels::Window;

constexpr Index kMostRows = std::numeric_limits<std::int32_t>::max();

void require_apart(const Matrix& out, const Matrix& in) {
    require_alike(out, in);
    if (out.overlaps(in)) fail("the result overlaps the operand");
}

kernels::Windowed windowed(Packed windows, Packed frames, const Window& window) {
    require_apart(windows.rows, frames.rows);
    require_result_shape(windows.rows, windows.rows.nrow(), checked(window).size * frames.rows.ncol(), frames.rows);
    int_column(windows.starts, frames.starts.nrow(), windows.rows);
    return {as_packed(windows.starts, windows.rows), as_packed(frames.starts, frames.rows), window};
}

}  // namespace

std::int32_t* int_column(const Matrix& column, Index count, const Matrix& user) {
    require_same_device(user, column);
    if (column.type() != Type::Int || column.nrow() != count || column.ncol() != 1 || !column.contiguous()) {
        fail("for ", user, ", ", column, " must be a column of ", count, " Int");
    }
    return column.view().row<std::int32_t>(0);
}

void starts(const Matrix& out, const Matrix& lengths, Index most_frames, const Window& window) {
    const Index count = count_indices(lengths);
    if (count == 0) fail("there are no utterances");
    Lengths given = as_lengths(&lengths, out.rows(0, 0));
    given.frames = std::clamp<Index>(most_frames, 0, kMostRows);
    launch(out.device(), kernels::Starts{int_column(out, count + 1, lengths), given, checked(window)});
}

void row_map(kernels::RowMap::Kind kind, const Matrix& out, const Matrix& starts) {
    Lengths packed = as_packed(starts, out);
    packed.frames = kMostRows;
    if (kind == kernels::RowMap::by_utterance && out.nrow() % packed.count != 0) fail(out, " has no equal shares");
    if (!out.empty()) launch(out.device(), kernels::RowMap{kind, int_column(out, out.nrow(), out), out.nrow(), packed});
}

void take_rows(const Matrix& out, const Matrix& in, const Matrix& rows) {
    require_apart(out, in);
    require_result_shape(out, out.nrow(), in.ncol(), in);
    if (!out.empty()) launch(out.device(), kernels::TakeRows{out.view(), in.view(), int_column(rows, out.nrow(), out)});
}

void reduce_utterances(Reduction reduction, const Matrix& out, const Matrix& in, const Matrix& starts) {
    require_apart(out, in);
    if (in.type() != Type::Float && in.type() != Type::Double) fail("needs Float or Double, not ", in);
    const Lengths lengths = as_packed(starts, in);
    require_result_shape(out, lengths.count, in.ncol(), in);
    if (!out.empty()) launch(out.device(), kernels::ReduceUtterances{reduction, out.view(), in.view(), lengths});
}

void sum_utterances(const Matrix& out, Packed in, const Matrix* centres) {
    require_same_device(out, in.rows);
    if (out.type() != Type::Float || (in.rows.type() != Type::Float && in.rows.type() != Type::BFloat16))
        fail("cannot sum ", in.rows, " into ", out);
    const Lengths lengths = as_packed(in.starts, in.rows);
    require_result_shape(out, lengths.count, in.rows.ncol(), in.rows);
    if (out.overlaps(in.rows)) fail("the result overlaps the operand");
    if (centres != nullptr) {
        require_apart(out, *centres);
        require_result_shape(out, centres->nrow(), centres->ncol(), *centres);
    }
    const View about = centres != nullptr ? centres->view() : View{};
    if (!out.empty()) launch(out.device(), kernels::SumUtterances{out.view(), in.rows.view(), about, lengths});
}

void zero_tail(const Matrix& batch, const Matrix& starts) {
    const Lengths lengths = as_packed(starts, batch);
    if (!batch.empty()) launch(batch.device(), kernels::ZeroPadding{batch.view(), batch.view(), lengths, {}});
}

void unfold(Packed out, Packed in, const Window& window) {
    const kernels::Unfold kernel{windowed(out, in, window), out.rows.view(), in.rows.view()};
    if (!out.rows.empty()) launch(out.rows.device(), kernel);
}

void fold(Packed out, Packed in, const Window& window) {
    require_floating(in.rows);
    const kernels::Fold kernel{windowed(in, out, window), out.rows.view(), in.rows.view()};
    if (!out.rows.empty()) launch(out.rows.device(), kernel);
}

void mask_bands(const Matrix& out, Packed in, const Matrix& draws, kernels::MaskBands kernel) {
    require_apart(out, in.rows);
    require_result_shape(out, in.rows.nrow(), in.rows.ncol(), in.rows);
    require_same_device(out, draws);
    kernel.lengths = as_packed(in.starts, in.rows);
    if (draws.type() != Type::Float || draws.nrow() != kernel.lengths.count || draws.ncol() / 2 < kernel.frame_bands) {
        fail(draws, " does not place the bands of ", kernel.lengths.count, " utterances");
    }
    if (std::min({kernel.frame_bands, kernel.most_frames, kernel.most_columns}) < 0 ||
        !(kernel.most_share >= 0 && kernel.most_share <= 1)) {
        fail("a band's size is out of range");
    }
    kernel.out = out.view();
    kernel.in = in.rows.view();
    kernel.draws = draws.view();
    if (!out.empty()) launch(out.device(), kernel);
}

}  // namespace nerv::ops
