#pragma once

#include <optional>

#include "core/gpu.h"
#include "core/matrix.h"
#include "kernels/random.h"

namespace nerv::ops {

/// Restarts the one random stream that both devices draw from.
void seed(std::uint64_t value);

/// The draw that comes next, without taking it; and the way back to it.
kernels::Draw random_state();
void set_random_state(kernels::Draw next);

/// Takes the next share of that stream.
kernels::Draw next_draw();

/// Queues a graph's work, with the random numbers that running its ops one by one would have drawn.
void replay(Graph& graph);

/// Fills `out` from [low, high).
void uniform(const Matrix& out, double low, double high);
void normal(const Matrix& out, double mean, double deviation);

/// 0 to count - 1 in random order, as a 1 x count host matrix of Int.
/// Given a draw, it takes nothing from the stream.
Matrix permutation(Index count, std::optional<kernels::Draw> given = std::nullopt);

}  // namespace nerv::ops
