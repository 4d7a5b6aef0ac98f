// Chooses a wide layer's layout, or leaves it to the loop of separate products, by estimates of a step's microseconds.
// They are fitted to an H100. A choice by timing would not repeat from run to run.
#pragma once

#include <optional>

#include "cuda/recurrent/wide_formats.cuh"

namespace nerv::cuda::wide {

inline Index team_count(const kernels::Sweep& s) {
    return s.directions * ceil_div(s.batch, Index{kGroups} * kUtterances);
}

/// `room` is the shared memory that a block may have, in loads.
template <class Format>
std::optional<Layout> layout_with(int tiles, const kernels::Sweep& s, Index room) {
    const Index members = round_up(ceil_div(s.units, Index{kQuad} * tiles), kPeers);
    if (members > multiprocessor_count() || room < sums_size(tiles)) return std::nullopt;
    Layout layout{.tiles = tiles, .members = static_cast<int>(members)};
    layout.depth = layout.members * tiles * kQuad / Format::kValues;
    const Index runs = ceil_div(layout.depth, Index{kGroupWarps} * kRunWords);
    layout.rounds = static_cast<int>(ceil_div(runs, kMostRuns));
    layout.runs = std::max(static_cast<int>(ceil_div(runs, layout.rounds)), kFewestRuns);
    layout.resident = std::min(layout.panels(), static_cast<int>(room - sums_size(tiles)) / layout.panel_size());
    if (!Format::Cores::kStreams && layout.resident < layout.panels()) return std::nullopt;
    // Warpgroups that keep in step read global memory once for both.
    layout.takes_turns = 4 * layout.resident >= 3 * layout.panels();
    return layout;
}

template <class Format>
double step_time(const Layout& layout, const kernels::Sweep& s) {
    const Index at_once = std::min<Index>(team_count(s), multiprocessor_count() / layout.members);
    const Index streamed = Index{layout.panels() - layout.resident} * layout.panel_size() * Index{sizeof(uint4)};
    const Index in_all = streamed * layout.members * std::min<Index>(at_once, s.directions);
    const double a_byte = in_all <= device_limit(cudaDevAttrL2CacheSize) / 2 ? 7e-6 : 40e-6;
    const double product = layout.panels() * (0.08 + layout.runs * (Format::Cores::kStreams ? 0.02 : 0.115));
    const double first_group = 1.2 + 0.7 * layout.rounds + product + a_byte * static_cast<double>(streamed);
    const double second_group = s.batch > kUtterances ? 0.4 + product : 0;
    return static_cast<double>(ceil_div(team_count(s), at_once)) * (first_group + second_group);
}

/// The same for the loop of separate products. Launches or the reading of weights bound it, until the batch does.
template <class Format>
double step_time_apart(const kernels::Sweep& s) {
    const auto weights = static_cast<double>(s.units * s.width());
    const auto cells = static_cast<double>(s.units * s.batch);
    const double arithmetic = Format::Cores::kStreams ? 0 : weights * static_cast<double>(s.batch) / 26e6;
    return s.directions *
           (std::max(5.8, weights * 1.9e-6 / Format::kValues) + cells * 70e-6 / Format::kValues + arithmetic);
}

template <class Format>
std::optional<Layout> choose_layout(const kernels::Sweep& s, Index room) {
    // Fewer would not repay arranging the weights.
    constexpr Index kFewestFrames = 4;
    if (s.frames < kFewestFrames) return std::nullopt;
    std::optional<Layout> best;
    double least = step_time_apart<Format>(s);
    for (int tiles = 1; tiles <= kMostTiles; ++tiles) {
        const std::optional<Layout> layout = layout_with<Format>(tiles, s, room);
        const double time = layout ? step_time<Format>(*layout, s) : least;
        if (time >= least) continue;
        best = layout;
        least = time;
    }
    return best;
}

}  // namespace nerv::cuda::wide
