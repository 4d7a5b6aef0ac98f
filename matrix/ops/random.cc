#include "ops/random.h"

#include <atomic>
#include <cmath>
#include <numeric>

#include "core/kernel.h"
#include "ops/checks.h"

namespace nerv::ops {
namespace {

using kernels::Random;

std::atomic<std::uint64_t> current_seed{0};
std::atomic<std::uint64_t> draws_taken{0};

// The value of T next to x, upwards or downwards.
template <class T>
double neighbour(T x, bool upwards) {
    using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t,
                                    std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
    const auto value = convert<double>(x);
    if (value == 0) return convert<double>(std::bit_cast<T>(Bits{1})) * (upwards ? 1 : -1);
    const auto bits = std::bit_cast<Bits>(x);
    return convert<double>(std::bit_cast<T>(static_cast<Bits>((value > 0) == upwards ? bits + 1 : bits - 1)));
}

// Rounding to the element type must not carry a value out of [low, high).
void bound_by_type(Random& kernel, double low, double high) {
    with_floating(kernel.out.type, [&]<class T>() {
        const T first = convert<T>(low);
        const T last = convert<T>(high);
        kernel.least = convert<double>(first) >= low ? convert<double>(first) : neighbour(first, true);
        kernel.most = convert<double>(last) < high ? convert<double>(last) : neighbour(last, false);
    });
    if (kernel.least > kernel.most) kernel.least = kernel.most = low;
}

void run(Random kernel, Device device) {
    kernel.draw = next_draw();
    if (kernel.out.contiguous()) kernel.out = kernel.out.flat();
    if (kernel.out.size() > 0) launch(device, kernel);
}

}  // namespace

void seed(std::uint64_t value) { set_random_state({value, 0}); }

kernels::Draw random_state() { return {current_seed, draws_taken}; }

void set_random_state(kernels::Draw next) {
    require_not_capturing("seeding");
    current_seed = next.seed;
    draws_taken = next.number;
}

kernels::Draw next_draw() {
    if (Capture* capture = current_capture()) return {0, capture->draws++, capture->draw_origin};
    return {current_seed, draws_taken++};
}

void replay(Graph& graph) {
    require_not_capturing("the replay of a graph");
    graph.replay(current_seed, draws_taken.fetch_add(graph.draws()));
}

void uniform(const Matrix& out, double low, double high) {
    require_floating(out);
    if (!std::isfinite(high - low) || low > high) fail("[", low, ", ", high, ") is not a finite range");
    Random kernel{.distribution = Random::uniform, .out = out.view(), .offset = low, .scale = high - low};
    bound_by_type(kernel, low, high);
    run(kernel, out.device());
}

void normal(const Matrix& out, double mean, double deviation) {
    require_floating(out);
    if (!std::isfinite(mean) || !std::isfinite(deviation) || deviation < 0) {
        fail("needs a finite mean and a finite deviation of at least 0, not ", mean, " and ", deviation);
    }
    run({.distribution = Random::normal, .out = out.view(), .offset = mean, .scale = deviation}, out.device());
}

Matrix permutation(Index count, std::optional<kernels::Draw> given) {
    require_not_capturing("a permutation, which is made on the host,");
    if (count < 0 || count > std::numeric_limits<std::int32_t>::max()) {
        fail("the length must be 0 to 2^31 - 1, not ", count);
    }
    Matrix result(kHost, Type::Int, 1, count, Fill::none);
    auto* order = result.view().row<std::int32_t>(0);
    std::iota(order, order + count, 0);
    const kernels::Draw draw = given ? *given : next_draw();
    for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[draw.words(i).low % (i + 1)]);
    return result;
}

}  // namespace nerv::ops
