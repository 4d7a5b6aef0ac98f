#include "ops/attention.h"

#include "core/kernel.h"
#include "kernels/attention.h"
#include "ops/shaped.h"
#include "ops/utterances.h"

namespace nerv::ops {
namespace {

using kernels::kMostAttended;

int counted(Index number, const char* name, Index least = 0) {
    if (number < least || number > kMostAttended) {
        fail(name, " must be from ", least, " to ", kMostAttended, ", not ", number);
    }
    return static_cast<int>(number);
}

Type computed_in(const Matrix& m) { return m.type() == Type::Double ? Type::Double : Type::Float; }

View shaped_like(const Matrix& m, const char* name, const Matrix& model) {
    return shaped(m, name, model.type(), model.nrow(), model.ncol(), model);
}

kernels::Pairings paired(const AttendedRows& rows, const Matrix& q) {
    kernels::Pairings pairings{.lag = counted(rows.lag, "the lag")};
    if (rows.query_starts && rows.key_starts) {
        pairings.queries = as_packed(*rows.query_starts, q);
        pairings.keys = as_packed(*rows.key_starts, q);
    }
    if (rows.query_starts.has_value() != rows.key_starts.has_value() || pairings.queries.count != pairings.keys.count) {
        fail("the queries and the keys must be of the same utterances");
    }
    pairings.queries.frames = counted(q.nrow(), "the number of queries");
    pairings.keys.frames = counted(rows.key_rows, "the number of keys");
    return pairings;
}

void require_apart(std::initializer_list<const Matrix*> results, std::initializer_list<const Matrix*> operands) {
    for (const Matrix* result : results) {
        for (const Matrix* operand : operands) {
            if (result->overlaps(*operand)) fail("a result overlaps an operand");
        }
    }
}

kernels::Attention checked(const AttentionOperands& operands) {
    const auto& [out, log_sums, q, k, v, table, biases, rows, heads, before, after, chunk, zero, scale,
                 may_split_keys] = operands;
    require_floating(q);
    counted(q.ncol(), "the width of q", 1);
    counted(v.ncol(), "the width of v", 1);
    if (heads < 1 || q.ncol() % heads != 0 || v.ncol() % heads != 0)
        fail(q, " and ", v, " lack ", heads, " equal heads");
    if (!(scale > 0)) fail("the scale must be above 0, not ", scale);
    require_apart({&out, &log_sums}, {&q, &k, &v});
    const bool widens = q.device() == kHost && q.type() == Type::Float && k.type() == Type::BFloat16;
    const Type cached = widens ? Type::BFloat16 : q.type();
    kernels::Attention kernel{.out = shaped(out, "the result", q.type(), q.nrow(), v.ncol(), q),
                              .log_sums = shaped(log_sums, "the sums", computed_in(q), q.nrow(), heads, q),
                              .q = q.view(),
                              .k = shaped(k, "k", cached, rows.key_rows, q.ncol(), q),
                              .v = shaped(v, "v", cached, rows.key_rows, v.ncol(), q),
                              .pairings = paired(rows, q),
                              .heads = static_cast<int>(heads),
                              .scale = scale,
                              .may_split_keys = may_split_keys};
    kernel.pairings.reach = {counted(before, "the window"), counted(after, "the window"),
                             counted(chunk, "the chunk", 1)};
    if (table && biases) {
        const Index distances = counted(table->nrow(), "the number of distances", 1);
        kernel.distances = {shaped(*table, "the table", q.type(), distances, q.ncol(), q),
                            shaped(*biases, "the biases", computed_in(q), distances, heads, q),
                            counted(zero, "the row of distance 0")};
    }
    return kernel;
}

}  // namespace

void attend(const AttentionOperands& operands) {
    const kernels::Attention kernel = checked(operands);
    if (!operands.out.empty()) launch(operands.q.device(), kernel);
}

void attention_gradient(const AttentionGradients& at, const AttentionOperands& operands, bool is_rotary) {
    kernels::AttentionGradient kernel{.forward = checked(operands),
                                      .at_out = shaped_like(at.out, "the gradient", operands.out),
                                      .deltas = shaped_like(at.deltas, "the room", operands.log_sums),
                                      .at_q = shaped_like(at.q, "the gradient", operands.q),
                                      .at_k = shaped_like(at.k, "the gradient", operands.k),
                                      .at_v = shaped_like(at.v, "the gradient", operands.v),
                                      .is_rotary = is_rotary};
    require_apart({&at.deltas, &at.q, &at.k, &at.v}, {&at.out, &operands.out, &operands.q, &operands.k, &operands.v});
    if (is_rotary && kernel.forward.width() % 2 != 0) fail("rotary positions need heads of an even width");
    if (operands.table && operands.biases) {
        if (!at.table || !at.biases) fail("the table and the biases need room for their gradients");
        kernel.at_table = shaped_like(*at.table, "the gradient", *operands.table);
        kernel.at_biases = shaped_like(*at.biases, "the gradient", *operands.biases);
    }
    launch(operands.q.device(), kernel);
}

void rotate(const Matrix& out, const Matrix& in, const std::optional<Matrix>& bias, const AttendedRows& rows,
            Index width, Index turned) {
    require_floating(in);
    if (width < 2 || width % 2 != 0 || turned % width != 0 || turned > counted(in.ncol(), "the width")) {
        fail("cannot rotate ", turned, " columns of ", in, " in heads of ", width);
    }
    if (!out.same_elements(in)) require_apart({&out}, {&in});
    const kernels::Rotate kernel{.out = shaped_like(out, "the result", in),
                                 .in = in.view(),
                                 .bias = bias ? shaped(*bias, "the bias", computed_in(in), 1, in.ncol(), in) : View{},
                                 .pairings = paired(rows, in),
                                 .width = counted(width, "a head's width"),
                                 .turned = counted(turned, "the number of columns")};
    if (!out.empty()) launch(in.device(), kernel);
}

void sinusoids(const Matrix& out, Index first) {
    require_floating(out);
    if (counted(out.ncol(), "the width") % 2 != 0) fail("sinusoids need an even width, not ", out);
    if (!out.empty()) launch(out.device(), kernels::Sinusoids{out.view(), counted(first, "the first distance")});
}

}  // namespace nerv::ops
