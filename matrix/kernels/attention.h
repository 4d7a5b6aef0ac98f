// Attention within each utterance of a packed batch. Heads are equal blocks of columns. No result depends on a row of
// the batch's tail, and each has zeros there.
#pragma once

#include <cmath>

#include "kernels/utterances.h"

namespace nerv::kernels {

/// Attention counts rows in 32 bits, which a GPU adds twice as fast. Sums of three such numbers still fit.
inline constexpr int kMostAttended = 1 << 29;

struct Span {
    int first, stop;

    NERV_SHARED int size() const { return stop - first; }
    NERV_SHARED bool holds(int at) const { return at >= first && at < stop; }

    NERV_SHARED Span within(int count) const {
        const auto clamped = [&](int at) {
            if (at < 0) return 0;
            return at < count ? at : count;
        };
        return {clamped(first), clamped(stop)};
    }
};

/// A query sees the keys of its own chunk, so many before that, and so many after it.
struct Reach {
    int before = kMostAttended, after = kMostAttended, chunk = 1;

    NERV_SHARED int chunk_start(int position) const {
        return chunk == 1 ? position : position - (position % chunk + chunk) % chunk;
    }
};

/// The queries and keys of one utterance, each numbered from 0. Key j is at position j, and query i at i + shift.
struct Pairing {
    int query_row, queries, key_row, keys, shift;
    Reach reach;
    bool is_tail;

    /// Neither end of these spans ever moves back as their argument grows.
    NERV_SHARED Span keys_of(int query) const {
        const int start = reach.chunk_start(query + shift);
        return Span{start - reach.before, start + reach.chunk + reach.after}.within(is_tail ? 0 : keys);
    }

    NERV_SHARED Span queries_of(int key) const {
        const int first = reach.chunk_start(key - reach.after);
        const int stop = reach.chunk_start(key + reach.before) + reach.chunk;
        return Span{first - shift, stop - shift}.within(is_tail ? 0 : queries);
    }

    NERV_SHARED Span keys_of(Span some) const { return {keys_of(some.first).first, keys_of(some.stop - 1).stop}; }
    NERV_SHARED Span queries_of(Span some) const {
        return {queries_of(some.first).first, queries_of(some.stop - 1).stop};
    }
};

/// An utterance's last query is at the position of its last key, or `lag` before that.
struct Pairings {
    Lengths queries, keys;
    int lag = 0;
    Reach reach;

    NERV_SHARED int count() const { return static_cast<int>(queries.count); }

    /// Where an utterance starts. The tail is utterance `count()`.
    static NERV_SHARED int start(const Lengths& side, int utterance) {
        if (utterance > side.count) return static_cast<int>(side.frames);
        return static_cast<int>(side.starts != nullptr ? side.start(utterance) : utterance * side.frames);
    }

    NERV_SHARED Pairing operator[](int utterance) const {
        return of_rows(utterance, {start(queries, utterance), start(queries, utterance + 1)},
                       {start(keys, utterance), start(keys, utterance + 1)});
    }

    NERV_SHARED Pairing of_rows(int utterance, Span query_rows, Span key_rows) const {
        const int asking = Span{0, query_rows.size()}.within(kMostAttended).stop;
        const int asked = Span{0, key_rows.size()}.within(kMostAttended).stop;
        return {query_rows.first, asking, key_rows.first, asked, asked - asking - lag, reach, utterance == count()};
    }

    /// With the keys as their own queries.
    NERV_SHARED Pairings of_keys() const { return {keys, keys, 0, reach}; }
};

/// The rates of positions' angles fall from 1 radian a frame towards 1 / 10,000.
inline constexpr double kLog2OfRateRange = 13.287712379549449;

NERV_SHARED double angular_rate(int pair, int width) { return exp2(-2 * kLog2OfRateRange * pair / width); }

/// Rotary positions: out = in + bias, and then in each head among the first `turned` columns, columns c and c + width /
/// 2 are rotated by the query's position times their rate. It may run in place.
struct Rotate {
    View out, in;
    View bias;  ///< none, or a row of the type that `in` computes in
    Pairings pairings;
    int width, turned;
    bool is_inverse = false;
};

/// Row r encodes the distance `first` - r: each two columns are the sine and cosine of that times their rate.
struct Sinusoids {
    View out;
    Index first;

    NERV_SHARED void write(Index row, int pair) const {
        const double angle = static_cast<double>(first - row) * angular_rate(pair, static_cast<int>(out.ncol));
        out.set(row, 2 * pair, sin(angle));
        out.set(row, 2 * pair + 1, cos(angle));
    }
};

/// Relative positions. A key that lies d after its query has row `zero` + d of `table` added to it, and the product of
/// the two gains that row of `biases`, which has a column for each head. Rows that they lack are zeros.
struct Distances {
    View table, biases;
    int zero = 0;

    NERV_SHARED bool are_given() const { return table.data != nullptr; }
};

/// For each head, out = softmax(scale q k') v. A query that sees no key gives zeros. `log_sums` has the logarithms of
/// the softmax's denominators, in a column for each head. It and the biases are of the type that the others compute in.
/// On the host, Float queries may have keys and values in BFloat16.
struct Attention {
    View out, log_sums, q, k, v;
    Distances distances;
    Pairings pairings;
    int heads;
    double scale;
    /// Lets a GPU share out the keys of a few queries. An utterance's last bits then depend on the rest of its batch.
    bool may_split_keys = false;

    NERV_SHARED int width() const { return static_cast<int>(q.ncol) / heads; }
    NERV_SHARED int value_width() const { return static_cast<int>(v.ncol) / heads; }
};

/// After `Attention`, the gradients at its operands from that at its result. `deltas` is room like `log_sums`.
struct AttentionGradient {
    Attention forward;
    View at_out, deltas, at_q, at_k, at_v, at_table, at_biases;
    bool is_rotary;  ///< q and k came from `Rotate`, and their gradients are for its operands

    Rotate unrotation(const View& at, const Pairings& pairings) const {
        return {at, at, {}, pairings, forward.width(), static_cast<int>(at.ncol), true};
    }
    Rotate unrotation_of_q() const { return unrotation(at_q, forward.pairings); }
    Rotate unrotation_of_k() const { return unrotation(at_k, forward.pairings.of_keys()); }
};

}  // namespace nerv::kernels
