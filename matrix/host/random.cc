#include "kernels/random.h"

#include <numbers>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/random.cc"
#include <hwy/foreach_target.h>

#include "host/math.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Random;

// Box and Muller's transform of two uniform numbers.
void draw_normal(Random kernel, double* values, Index first, Index count) {
    const hn::ScalableTag<double> d;
    HWY_ALIGN double turns[kStageSize];
    for (Index k = 0; k < round_up(count, lanes(d)); ++k) {
        const kernels::Draw::Words words = kernel.draw.words(first + k);
        values[k] = 1 - kernels::unit_interval(words.low);
        turns[k] = kernels::unit_interval(words.high);
    }
    for (Index k = 0; k < count; k += lanes(d)) {
        const auto radius = sqrt(hn::Set(d, -2) * log(hn::Load(d, values + k)));
        const auto x = radius * hn::Cos(d, hn::Set(d, 2 * std::numbers::pi) * hn::Load(d, turns + k));
        hn::Store(hn::MulAdd(hn::Set(d, kernel.scale), x, hn::Set(d, kernel.offset)), d, values + k);
    }
}

void draw_uniform(Random kernel, double* values, Index first, Index count) {
    for (Index k = 0; k < count; ++k) values[k] = kernel.uniform_at(first + k);
}

void random(const Random& kernel) {
    const View& out = kernel.out;
    const auto draw = kernel.distribution == Random::normal ? draw_normal : draw_uniform;
    parallel_tiles(out.nrow, out.ncol, 16 * out.size(), [&](Tile share) {
        HWY_ALIGN double values[kStageSize];
        for (Index i = share.row; i < share.row + share.nrow; ++i) {
            for_small_tiles({i, share.col, 1, share.ncol}, kStageSize, [&](Tile tile) {
                draw(kernel, values, i * out.ncol + tile.col, tile.ncol);
                copy_block(part_of(out, tile), view_of(values, 1, tile.ncol));
            });
        }
    });
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(random));

}  // namespace
}  // namespace nerv::host
#endif
