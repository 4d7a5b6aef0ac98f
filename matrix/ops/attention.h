// Attention and its positions. kernels/attention.h describes the matrices.
#pragma once

#include <optional>

#include "core/matrix.h"

namespace nerv::ops {

/// Where the utterances of packed queries and keys start. Without that, each is one utterance.
struct AttendedRows {
    std::optional<Matrix> query_starts, key_starts;
    Index key_rows;
    Index lag;
};

struct AttentionOperands {
    Matrix out, log_sums, q, k, v;
    std::optional<Matrix> table, biases;
    AttendedRows rows;
    Index heads, before, after, chunk, zero;
    double scale;
    bool may_split_keys;
};

struct AttentionGradients {
    Matrix out, deltas, q, k, v;
    std::optional<Matrix> table, biases;
};

/// Fills `out` and `log_sums`.
void attend(const AttentionOperands& operands);

/// After `attend`, with the same operands. It reads `at.out`, and fills the rest of `at`.
void attention_gradient(const AttentionGradients& at, const AttentionOperands& operands, bool is_rotary);

void rotate(const Matrix& out, const Matrix& in, const std::optional<Matrix>& bias, const AttendedRows& rows,
            Index width, Index turned);

void sinusoids(const Matrix& out, Index first);

}  // namespace nerv::ops
