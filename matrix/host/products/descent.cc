// The weight gradient and the SGD step in one pass. A patch of the gradient is summed in registers while its weights
// and velocities are on their way to the cache, so their trip through memory hides behind the arithmetic.
#include "kernels/descent.h"

#include "core/kernel.h"
#include "host/parallel.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/products/descent.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

#include "kernels/elementwise_formulas.h"

using kernels::Descent;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

constexpr Index kLanes = hn::MaxLanes(D());
// A patch fills three quarters of the vector registers.
constexpr Index kPatchRows = kLanes == 16 ? 8 : 4;
constexpr Index kPatchVectors = 3;
constexpr Index kPatchCols = kPatchVectors * kLanes;
// A strip of the error, packed, stays in the L2 cache while every row of the weights goes by.
constexpr Index kStripElements = 64 * 1024;
constexpr Index kMaxDepth = 1024;

// Columns [first, first + kWidth) of `from`, with its rows end to end and zeros beyond its edge.
template <Index kWidth>
void pack(float* to, const View& from, Index first) {
    const Index count = std::min(kWidth, from.ncol - first);
    for (Index k = 0; k < from.nrow; ++k, to += kWidth) {
        if (count == kWidth) {
            std::memcpy(to, from.row<float>(k) + first, kWidth * sizeof(float));
        } else {
            std::fill(std::copy_n(from.row<float>(k) + first, count, to), to + kWidth, 0.0F);
        }
    }
}

HWY_INLINE void step(const Descent& kernel, const Descent::Parameter& parameter, Index i, Index j, V gradient) {
    const Index count = parameter.value.ncol - j;
    if (count <= 0) return;
    float* value = parameter.value.row<float>(i) + j;
    float* velocity = parameter.velocity.row<float>(i) + j;
    V w = load_up_to(D(), value, count);
    V v = load_up_to(D(), velocity, count);
    SgdStep::apply(w, v, gradient, hn::Set(D(), *kernel.rate), hn::Set(D(), kernel.scale),
                   hn::Set(D(), kernel.momentum), hn::Set(D(), kernel.decay));
    store_up_to(w, D(), value, count);
    store_up_to(v, D(), velocity, count);
}

HWY_NOINLINE void descend_patch(const Descent& kernel, const float* x, const float* error, Index top, Index left) {
    const Descent::Parameter& weights = kernel.weights;
    const Index rows = std::min(kPatchRows, weights.value.nrow - top);
    V sums[kPatchRows * kPatchVectors];
#pragma GCC unroll 32
    for (V& sum : sums) sum = hn::Zero(D());

    // The sum goes in as many parts as there are rows to prefetch, since a burst of prefetches would stall.
    const Index depth = kernel.x.nrow;
    for (Index part = 0; part < kPatchRows; ++part) {
        for (Index j = 0; part < rows && j < kPatchCols + 16; j += 16) {
            const Index col = std::min(left + j, weights.value.ncol - 1);
            __builtin_prefetch(weights.value.row<float>(top + part) + col);
            __builtin_prefetch(weights.velocity.row<float>(top + part) + col);
        }
        for (Index k = depth * part / kPatchRows; k < depth * (part + 1) / kPatchRows; ++k) {
#pragma GCC unroll 32
            for (Index s = 0; s < kPatchRows * kPatchVectors; ++s) {
                const V factor = hn::Load(D(), error + k * kPatchCols + s % kPatchVectors * kLanes);
                sums[s] = hn::MulAdd(hn::Set(D(), x[k * kPatchRows + s / kPatchVectors]), factor, sums[s]);
            }
        }
    }

    HWY_ALIGN float gradient[kPatchRows * kPatchCols];
#pragma GCC unroll 32
    for (Index s = 0; s < kPatchRows * kPatchVectors; ++s) hn::Store(sums[s], D(), gradient + s * kLanes);
    for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < kPatchCols; j += kLanes) {
            step(kernel, weights, top + i, left + j, hn::Load(D(), gradient + i * kPatchCols + j));
        }
    }
}

void descend_bias(const Descent& kernel, const float* error, Index left) {
    for (Index j = 0; j < kPatchCols; j += kLanes) {
        V sum = hn::Zero(D());
        for (Index k = 0; k < kernel.x.nrow; ++k) sum = sum + hn::Load(D(), error + k * kPatchCols + j);
        step(kernel, kernel.bias, 0, left + j, sum);
    }
}

// Packed operands are kept between calls, so that a steady step allocates nothing.
float* workspace(Index count) {
    thread_local std::shared_ptr<Block> memory;
    thread_local Index capacity = 0;
    if (count > capacity) {
        memory = allocate(kHost, count * size_of(Type::Float), Fill::none);
        capacity = count;
    }
    return reinterpret_cast<float*>(memory->data());
}

void descend(const Descent& kernel) {
    const Index depth = kernel.x.nrow;
    const bool has_copies = kernel.weights.product_copy.data != nullptr || kernel.bias.product_copy.data != nullptr;
    // Without wide vectors, or on a long batch, BLAS is the quicker.
    if (kLanes < 8 || depth > kMaxDepth || kernel.x.type != Type::Float || has_copies) return;
    const Index down = ceil_div(kernel.x.ncol, kPatchRows);
    const Index across = ceil_div(kernel.error.ncol, kPatchCols);
    float* errors = workspace((across * kPatchCols + down * kPatchRows) * depth);
    float* inputs = errors + across * kPatchCols * depth;
    const auto error_panel = [&](Index j) { return errors + j * kPatchCols * depth; };
    const auto input_panel = [&](Index i) { return inputs + i * kPatchRows * depth; };

    parallel_for(across, kernel.error.size(), [&](Index first, Index stop) {
        for (Index j = first; j < stop; ++j) {
            pack<kPatchCols>(error_panel(j), kernel.error, j * kPatchCols);
            descend_bias(kernel, error_panel(j), j * kPatchCols);
        }
    });
    const Index strip = std::max<Index>(1, kStripElements / (depth * kPatchCols));
    parallel_for(down, kernel.weights.value.size() * (1 + depth / 16), [&](Index first, Index stop) {
        for (Index i = first; i < stop; ++i) pack<kPatchRows>(input_panel(i), kernel.x, i * kPatchRows);
        for (Index left = 0; left < across; left += strip) {
            for (Index i = first; i < stop; ++i) {
                for (Index j = left; j < std::min(across, left + strip); ++j) {
                    descend_patch(kernel, input_panel(i), error_panel(j), i * kPatchRows, j * kPatchCols);
                }
            }
        }
    });
    *kernel.done = true;
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(descend));

}  // namespace
}  // namespace nerv::host
#endif
