// Attention without tensor cores, for any floating type and any width. A block keeps a tile of scores in its registers,
// and writes kSide columns of a result; blockIdx.y says which.
#include "cuda/attention/blocks.cuh"

#include "kernels/reduce.h"

namespace nerv::cuda::attention {
namespace {

constexpr int kOwn = 4;
constexpr int kAcross = kSide / kOwn;
constexpr int kDepth = 16;
constexpr int kPitch = kSide + kOwn;

// A factor of a product, whose element (place, k) goes into row or column `place` of the result. It is zero outside the
// spans.
struct Factor {
    const void* data;
    Type type;
    Index place_step, k_step;
    Span places, ks;

    __device__ Factor transposed() const { return {data, type, k_step, place_step, ks, places}; }

    template <class C>
    __device__ C get(int place, int k) const {
        if (!places.holds(place) || !ks.holds(k)) return 0;
        const Index at = place * place_step + k * k_step;
        if (sizeof(C) == sizeof(double) || type == Type::Float) return static_cast<const C*>(data)[at];
        return type == Type::Half ? convert<C>(static_cast<const Half*>(data)[at])
                                  : convert<C>(static_cast<const BFloat16*>(data)[at]);
    }
};

__device__ int element_bytes(Type floating) {
    if (floating == Type::Double) return sizeof(double);
    return floating == Type::Float ? sizeof(float) : sizeof(Half);
}

// One head's columns of an utterance's rows.
struct Head {
    View all;
    int first_row, nrow, first_col, ncol;

    __device__ Head(const Attention& kernel, const View& matrix, int first, int count)
        : all(matrix), first_row(first), nrow(count), ncol(static_cast<int>(matrix.ncol) / kernel.heads) {
        first_col = own_head(kernel) * ncol;
    }

    __device__ Factor from(int row, int col = 0) const {
        const Index bytes = element_bytes(all.type);
        const Index offset = ((first_row + row) * all.stride + first_col + col) * bytes;
        return {static_cast<const std::byte*>(all.data) + offset,
                all.type,
                all.stride,
                1,
                {-row, nrow - row},
                {0, ncol - col}};
    }

    template <class C>
    __device__ C& number(int row) const {
        return all.row<C>(first_row + row)[first_col];
    }
};

__device__ int own_col() { return static_cast<int>(blockIdx.y) * kSide; }

template <class C>
struct Room {
    C left[kDepth][kPitch], right[kDepth][kPitch];
    C square[kSide][kPitch];

    static __device__ Room& get() {
        extern __shared__ __align__(64) std::byte room[];
        return *reinterpret_cast<Room*>(room);
    }

    __device__ Factor as_factor() const { return {square, type_of<C>(), kPitch, 1, {0, kSide}, {0, kSide}}; }
};

template <class C>
__device__ __forceinline__ void stage(C (&slab)[kDepth][kPitch], const Factor& factor, int first) {
    C values[kSide * kDepth / kThreads];
    const auto thread = static_cast<int>(threadIdx.x);
    const bool is_along_k = factor.k_step == 1;
    const int place = is_along_k ? thread / (kDepth / kOwn) : thread % kSide;
    const int k = kOwn * (is_along_k ? thread % (kDepth / kOwn) : thread / kSide);
#pragma unroll
    for (int n = 0; n < kOwn; ++n) values[n] = factor.get<C>(place, first + k + n);
#pragma unroll
    for (int n = 0; n < kOwn; ++n) slab[k + n][place] = values[n];
}

// A thread's kOwn x kOwn share of a tile.
template <class C>
struct Tile {
    C at[kOwn][kOwn] = {};

    static __device__ int row(int i) { return static_cast<int>(threadIdx.x) / kAcross * kOwn + i; }
    static __device__ int col(int j) { return static_cast<int>(threadIdx.x) % kAcross * kOwn + j; }

    // Calls `visit(element, i, j)`.
    template <class Visit>
    __device__ __forceinline__ void each(const Visit& visit) {
#pragma unroll
        for (int n = 0; n < kOwn * kOwn; ++n) visit(at[n / kOwn][n % kOwn], n / kOwn, n % kOwn);
    }

    // Adds a b'.
    __device__ __forceinline__ void add(const Factor& a, const Factor& b, int depth = kSide) {
        Room<C>& room = Room<C>::get();
#pragma unroll 1
        for (int first = 0; first < depth; first += kDepth) {
            __syncthreads();
            stage(room.left, a, first);
            stage(room.right, b, first);
            __syncthreads();
#pragma unroll 4
            for (int k = 0; k < kDepth; ++k) {
                const auto left = Pack<C, kOwn>::load(&room.left[k][row(0)], WholePack{});
                const auto right = Pack<C, kOwn>::load(&room.right[k][col(0)], WholePack{});
                each([&](C& sum, int i, int j) { sum += left.at[i] * right.at[j]; });
            }
        }
    }

    __device__ __forceinline__ Factor shared() {
        each([&](C value, int i, int j) { Room<C>::get().square[row(i)][col(j)] = value; });
        return Room<C>::get().as_factor();
    }

    // With a column for each row of one half of the band.
    __device__ __forceinline__ Factor shared_by_distance(int half) {
        each([&](C value, int i, int j) {
            const int place = col(j) - row(i) + kSide;
            Room<C>::get().square[row(i)][place % kSide] = place / kSide == half ? value : 0;
        });
        return Room<C>::get().as_factor();
    }

    __device__ __forceinline__ void store(const Head& out, int first, C factor) {
        each([&](C value, int i, int j) {
            if (first + row(i) >= out.nrow || own_col() + col(j) >= out.ncol) return;
            const Index place = (out.first_row + first + row(i)) * out.all.stride + out.first_col + own_col() + col(j);
            store_floating(out.all, place, value * factor);
        });
    }

private:
    static __device__ void store_floating(const View& out, Index place, C value) {
        if (sizeof(C) == sizeof(double) || out.type == Type::Float) {
            static_cast<C*>(out.data)[place] = value;
        } else {
            static_cast<std::uint16_t*>(out.data)[place] =
                out.type == Type::Half ? convert<Half>(value).bits : convert<BFloat16>(value).bits;
        }
    }
};

// One head of one utterance.
template <class C>
struct Scores {
    const Attention& kernel;
    const Pairing& pairing;

    __device__ Head by_query(const View& all) const { return {kernel, all, pairing.query_row, pairing.queries}; }
    __device__ Head by_key(const View& all) const { return {kernel, all, pairing.key_row, pairing.keys}; }
    __device__ Head by_distance(const View& all) const { return {kernel, all, 0, static_cast<int>(all.nrow)}; }
    __device__ int band(int query, int key, int half) const {
        return band_start(kernel, pairing, query, key) + half * kSide;
    }

    // The tile that starts at this query and this key. What is not seen is minus infinity.
    __device__ __forceinline__ Tile<C> at(int query, int key) const {
        Tile<C> scores;
        const Factor q = by_query(kernel.q).from(query);
#pragma unroll 1
        for (int half = 0; half < 2 && kernel.distances.are_given(); ++half) {
            Tile<C> products;
            products.add(q, by_distance(kernel.distances.table).from(band(query, key, half)), kernel.width());
            products.shared();
            __syncthreads();
            const Factor biases = by_distance(kernel.distances.biases).from(band(query, key, half));
            scores.each([&](C& score, int i, int j) {
                const int place = scores.col(j) - scores.row(i) + kSide - half * kSide;
                if (place < 0 || place >= kSide) return;
                score = Room<C>::get().square[scores.row(i)][place];
                if (biases.places.holds(place)) score += static_cast<const C*>(biases.data)[place * biases.place_step];
            });
        }
        scores.add(q, by_key(kernel.k).from(key), kernel.width());
        Span seen[kOwn];
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
            seen[i] = query + scores.row(i) < pairing.queries ? pairing.keys_of(query + scores.row(i)) : Span{};
        }
        scores.each([&](C& score, int i, int j) {
            score = seen[i].holds(key + scores.col(j)) ? score * static_cast<C>(kernel.scale) : kLowest<C>;
        });
        return scores;
    }

    // The gradient at the scores of a tile, and its softmax in `weights`.
    __device__ __forceinline__ Tile<C> slopes_at(const AttentionGradient& gradient, int query, int key,
                                                 Tile<C>& weights) const {
        weights = at(query, key);
        Tile<C> slopes;
        slopes.add(by_query(gradient.at_out).from(query), by_key(kernel.v).from(key), kernel.value_width());
        C log_sums[kOwn];
        C deltas[kOwn];
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
            const int row = min(query + slopes.row(i), pairing.queries - 1);
            log_sums[i] = by_query(kernel.log_sums).template number<C>(row);
            deltas[i] = by_query(gradient.deltas).template number<C>(row);
        }
        slopes.each([&](C& slope, int i, int j) {
            weights.at[i][j] = std::exp(weights.at[i][j] - log_sums[i]);
            slope = weights.at[i][j] * (slope - deltas[i]);
        });
        return slopes;
    }
};

template <class C, class Merge>
__device__ __forceinline__ C across_row(C value, const Merge& merge) {
#pragma unroll
    for (int distance = 1; distance < kAcross; distance *= 2)
        value = merge(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

template <class C>
__global__ void __launch_bounds__(kThreads, 8 / sizeof(C)) attend(const __grid_constant__ Attention kernel) {
    const Slot slot(kernel.pairings, false, own_number(kernel));
    if (slot.rows.size() == 0) return;
    const Scores<C> scores{kernel, slot.pairing};
    const Span keys = slot.pairing.keys_of(slot.rows);
    Tile<C> sums;
    C tops[kOwn];
    C totals[kOwn] = {};
    for (C& top : tops) top = std::numeric_limits<C>::lowest();
    for (int key = keys.first; key < keys.stop; key += kSide) {
        Tile<C> weights = scores.at(slot.rows.first, key);
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
            C top = tops[i];
            for (const C score : weights.at[i]) top = fmax(top, score);
            top = across_row(top, [](C a, C b) { return fmax(a, b); });
            const C shrink = std::exp(tops[i] - top);
            tops[i] = top;
            totals[i] *= shrink;
            for (C& sum : sums.at[i]) sum *= shrink;
            for (C& weight : weights.at[i]) totals[i] += weight = std::exp(weight - top);
        }
        sums.add(weights.shared(), scores.by_key(kernel.v).from(key, own_col()).transposed());
    }
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
        const C total = across_row(totals[i], [](C a, C b) { return a + b; });
        for (C& sum : sums.at[i]) sum = total == 0 ? 0 : sum / total;
        if (own_col() + sums.col(0) == 0 && sums.row(i) < slot.rows.size()) {
            scores.by_query(kernel.log_sums).template number<C>(slot.rows.first + sums.row(i)) =
                total == 0 ? 0 : tops[i] + std::log(total);
        }
    }
    sums.store(scores.by_query(kernel.out), slot.rows.first, 1);
}

// For each query and head, the product of the result and its gradient.
template <class C>
__global__ void find_deltas(const __grid_constant__ AttentionGradient kernel) {
    const Attention& forward = kernel.forward;
    const auto row = static_cast<int>(own_number(forward) * kAcross + threadIdx.x / kAcross);
    const auto nrow = static_cast<int>(forward.out.nrow);
    const Factor out = Head(forward, forward.out, 0, nrow).from(row);
    const Factor at_out = Head(forward, kernel.at_out, 0, nrow).from(row);
    C sum = 0;
    for (auto k = static_cast<int>(threadIdx.x % kAcross); k < forward.value_width(); k += kAcross) {
        sum += out.get<C>(0, k) * at_out.get<C>(0, k);
    }
    sum = across_row(sum, [](C a, C b) { return a + b; });
    if (row < nrow && threadIdx.x % kAcross == 0) Head(forward, kernel.deltas, 0, nrow).number<C>(row) = sum;
}

template <class C>
__global__ void __launch_bounds__(kThreads, 8 / sizeof(C))
    go_back_to_queries(const __grid_constant__ AttentionGradient kernel) {
    const Attention& forward = kernel.forward;
    const Slot slot(forward.pairings, false, own_number(forward));
    if (slot.rows.size() == 0) return;
    const Scores<C> scores{forward, slot.pairing};
    const Span keys = slot.pairing.keys_of(slot.rows);
    Tile<C> at_q;
    for (int key = keys.first; key < keys.stop; key += kSide) {
        Tile<C> weights;
        Tile<C> slopes = scores.slopes_at(kernel, slot.rows.first, key, weights);
        at_q.add(slopes.shared(), scores.by_key(forward.k).from(key, own_col()).transposed());
#pragma unroll 1
        for (int half = 0; half < 2 && forward.distances.are_given(); ++half) {
            const Factor band =
                scores.by_distance(forward.distances.table).from(scores.band(slot.rows.first, key, half), own_col());
            at_q.add(slopes.shared_by_distance(half), band.transposed());
        }
    }
    at_q.store(scores.by_query(kernel.at_q), slot.rows.first, static_cast<C>(forward.scale));
}

template <class C>
__global__ void __launch_bounds__(kThreads, 8 / sizeof(C))
    go_back_to_keys(const __grid_constant__ AttentionGradient kernel) {
    const Attention& forward = kernel.forward;
    const Slot slot(forward.pairings, true, own_number(forward));
    if (slot.rows.size() == 0) return;
    const Scores<C> scores{forward, slot.pairing};
    const Span queries = slot.pairing.queries_of(slot.rows);
    Tile<C> at_k;
    Tile<C> at_v;
    for (int query = queries.first; query < queries.stop; query += kSide) {
        Tile<C> weights;
        Tile<C> slopes = scores.slopes_at(kernel, query, slot.rows.first, weights);
        at_v.add(weights.shared().transposed(), scores.by_query(kernel.at_out).from(query, own_col()).transposed());
        at_k.add(slopes.shared().transposed(), scores.by_query(forward.q).from(query, own_col()).transposed());
    }
    at_k.store(scores.by_key(kernel.at_k), slot.rows.first, static_cast<C>(forward.scale));
    at_v.store(scores.by_key(kernel.at_v), slot.rows.first, 1);
}

// blockIdx.z is the half of the band.
template <class C>
__global__ void __launch_bounds__(kThreads, 8 / sizeof(C))
    go_back_to_distances(const __grid_constant__ AttentionGradient kernel, const TableParts<C> parts) {
    const Attention& forward = kernel.forward;
    const int diagonal = parts.diagonal(own_number(forward));
    const int share = parts.share(own_number(forward));
    const auto half = static_cast<int>(blockIdx.z);
    Tile<C> at_band;
    C at_bias = 0;
    for (int number = share; number < parts.slots; number += parts.shares) {
        const Slot slot(forward.pairings, false, number);
        const int key = key_on_diagonal(forward, slot, diagonal);
        if (!has_scores(slot, key)) continue;
        const Scores<C> scores{forward, slot.pairing};
        Tile<C> weights;
        const Factor slopes = scores.slopes_at(kernel, slot.rows.first, key, weights).shared_by_distance(half);
        at_band.add(slopes.transposed(), scores.by_query(forward.q).from(slot.rows.first, own_col()).transposed());
        for (int i = 0; i < kSide && threadIdx.x < kSide; ++i) at_bias += Room<C>::get().square[i][threadIdx.x];
    }
    const int first = (diagonal - 1 + half) * kSide;
    const Span rows{0, parts.nrow};
    at_band.each([&](C value, int i, int j) {
        const int col = own_col() + at_band.col(j);
        if (!rows.holds(first + at_band.row(i)) || col >= forward.width()) return;
        parts.row(share, half, first + at_band.row(i))[own_head(forward) * forward.width() + col] = value;
    });
    const int row = first + static_cast<int>(threadIdx.x);
    if (own_col() == 0 && threadIdx.x < kSide && rows.holds(row)) {
        parts.row(share, half, row)[forward.q.ncol + own_head(forward)] = at_bias;
    }
}

template <class C>
Launch tiles(const Attention& kernel, Index count, int width, unsigned halves = 1) {
    return {{blocks_of_heads(kernel, count), blocks_for(width, kSide), halves}, kThreads, sizeof(Room<C>)};
}

template <class C>
void attend_in(const Attention& kernel) {
    start_with(attend<C>, tiles<C>(kernel, Slot::count(kernel.pairings.queries), kernel.value_width()), kernel);
}

template <class C>
void go_back_in(const AttentionGradient& kernel) {
    const Attention& forward = kernel.forward;
    const Pairings& pairings = forward.pairings;
    const int widest = std::max(forward.width(), forward.value_width());
    start(find_deltas<C>, blocks_of_heads(forward, forward.q.nrow / kAcross + 1), kThreads, kernel);
    start_with(go_back_to_queries<C>, tiles<C>(forward, Slot::count(pairings.queries), forward.width()), kernel);
    start_with(go_back_to_keys<C>, tiles<C>(forward, Slot::count(pairings.keys), widest), kernel);
    unrotate(kernel);
    if (!forward.distances.are_given()) return;
    find_table_gradient<C>(kernel, [&](const TableParts<C>& parts) {
        start_with(go_back_to_distances<C>, tiles<C>(forward, parts.diagonals * parts.shares, forward.width(), 2),
                   kernel, parts);
    });
}

void attention(const Attention& kernel) {
    if (try_for_few_queries(kernel) || try_on_tensor_cores(kernel)) return;
    (kernel.q.type == Type::Double ? attend_in<double> : attend_in<float>)(kernel);
}

void attention_gradient(const AttentionGradient& kernel) {
    if (!try_on_tensor_cores(kernel))
        (kernel.at_q.type == Type::Double ? go_back_in<double> : go_back_in<float>)(kernel);
}

const CudaKernels kRegistered(attention, attention_gradient);

}  // namespace
}  // namespace nerv::cuda::attention
