// Relative positions on tensor cores. A tile's queries are multiplied by both halves of its band, and each score then
// lies on a diagonal of that product. Shared memory straightens the diagonals.
#pragma once

#include "cuda/attention/panels.cuh"

namespace nerv::cuda::attention {

/// kSide rows of the table of distances.
template <int kPanels>
struct HalfBand {
    const Panel (&rows)[kPanels];
    const float* biases;
};

/// Lies in shared memory.
template <int kPanels, int kHalves>
class Band {
public:
    __device__ __forceinline__ HalfBand<kPanels> operator[](int place) const {
        return {rows_[place % kHalves], biases_[place % kHalves]};
    }

    __device__ __forceinline__ void fetch_half(int place, const Attention& kernel, int first, bool has_units) {
        const auto& [table, biases, zero] = kernel.distances;
        const HeadRows from(table, own_head(kernel), kernel.width(), 0, static_cast<int>(table.nrow));
        fetch(rows_[place % kHalves], from, first, has_units);
        const int row = first + static_cast<int>(threadIdx.x);
        if (threadIdx.x < kSide) {
            start_copy<4>(&biases_[place % kHalves][threadIdx.x], biases.row<float>(row) + own_head(kernel),
                          from.holds(row, 0));
        }
    }

    /// What the positions add to a tile's scores: with a row for each query, or if `kByKey`, for each key.
    template <bool kByKey>
    __device__ __forceinline__ Tile scores(const Panel (&q)[kPanels], HalfBand<kPanels> low, HalfBand<kPanels> high) {
        Tile lows;
        Tile highs;
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            lows.at[k] = low.biases[col_of(k)];
            highs.at[k] = high.biases[col_of(k)];
        }
        highs.pin_all();
        lows.start<true>(q, low.rows);
        highs.start<true>(q, high.rows);
        lows.await();
        highs.await();
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            const int key = row_of(k) + col_of(k);
            square_[row_of(k)][key % kSide] = key >= kSide ? lows.at[k] : highs.at[k];
        }
        share<kByKey>();
#pragma unroll
        for (int k = 0; k < kOwn; ++k)
            lows.at[k] = kByKey ? square_[col_of(k)][row_of(k)] : square_[row_of(k)][col_of(k)];
        return lows;
    }

    /// The gradient at a tile's scores, with a column for each row of the band, or if `kByDistance`, the transpose of
    /// that.
    template <bool kByDistance>
    __device__ __forceinline__ void spread(const Tile& slopes, Tile& lows, Tile& highs) {
#pragma unroll
        for (int k = 0; k < kOwn; ++k) square_[row_of(k)][col_of(k)] = slopes.at[k];
        share<kByDistance>();
#pragma unroll
        for (int k = 0; k < kOwn; ++k) {
            const int key = row_of(k) + col_of(k);
            const float slope = square_[kByDistance ? col_of(k) : row_of(k)][key % kSide];
            lows.at[k] = key >= kSide ? slope : 0;
            highs.at[k] = key >= kSide ? 0 : slope;
        }
    }

private:
    template <bool kAcrossWarps>
    static __device__ __forceinline__ void share() {
        kAcrossWarps ? __syncthreads() : __syncwarp();
    }

    Panel rows_[kHalves][kPanels];
    float biases_[kHalves][kSide];
    float square_[kSide][kSide + 8];
};

}  // namespace nerv::cuda::attention
