// A thread takes one head through tiles of scores that stay in its cache. A tile has a row for each key, so that
// queries lie along the SIMD lanes: the softmax then needs no sum across lanes, and a head may have any width.
#include "kernels/attention.h"

#include <array>
#include <span>
#include <vector>

#include "core/kernel.h"
#include "host/copy.h"
#include "host/targets.h"
#include "kernels/reduce.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "host/sequences/attention.cc"
#include <hwy/foreach_target.h>

#include "host/sequences/attention_tiles.h"

HWY_BEFORE_NAMESPACE();
namespace nerv::host::HWY_NAMESPACE {
namespace {

using kernels::Attention;
using kernels::AttentionGradient;
using kernels::Pairing;
using kernels::Span;

constexpr int kQueries = 64;
constexpr int kKeys = 96;
constexpr int kBand = kKeys + kQueries;
constexpr int kKeysAhead = 16;

// Some queries of one head of an utterance.
struct Job {
    Pairing pairing;
    int head;
    Span queries;
};

template <class Body>
HWY_INLINE void for_pieces(Span whole, int size, const Body& body) {
    for (int first = whole.first; first < whole.stop; first += size)
        body(Span{first, std::min(whole.stop, first + size)});
}

View head_of(const View& all, int heads, int head, Index first, Index nrow) {
    return all.block(first, head * (all.ncol / heads), nrow, all.ncol / heads);
}

// The scores of a job's queries, a tile at a time.
template <class C>
class Scores {
public:
    explicit Scores(const Attention& kernel) : kernel_(kernel), tile_(kKeys, kQueries) {}

    const Tiled<C>& tile() const { return tile_; }
    /// How many lanes of a tile's rows are in use.
    int lanes_used() const { return static_cast<int>(round_up(queries_.size(), lanes(kTag<C>))); }
    const Tiled<C>& scaled_queries() const { return q_; }
    Factor<C> keys(Span some) const { return k_.factor(some.first - keys_.first); }
    Factor<C> values(Span some) const { return v_.factor(some.first - keys_.first); }

    View query_rows(const View& all) const {
        return head_of(all, kernel_.heads, job_.head, job_.pairing.query_row + queries_.first, queries_.size());
    }
    View key_rows(const View& all, Span some) const {
        return head_of(all, kernel_.heads, job_.head, job_.pairing.key_row + some.first, some.size());
    }

    void start(const Job& job) {
        job_ = job;
        keys_ = job.queries.size() > 0 ? job.pairing.keys_of(job.queries) : Span{};
        k_.assign(key_rows(kernel_.k, keys_));
        v_.assign(key_rows(kernel_.v, keys_));
    }

    void take(Span queries) {
        queries_ = queries;
        q_.assign(query_rows(kernel_.q));
        q_.scale(static_cast<C>(kernel_.scale));
        q_turned_.assign_transposed(q_, kQueries);
    }

    void work_out(Span some) {
        multiply(tile_.target(0, some.size(), lanes_used()), keys(some), q_turned_, false);
        if (kernel_.distances.are_given()) add_distances(some);
        const Pairing& pairing = job_.pairing;
        if (pairing.keys_of(queries_.stop - 1).first <= some.first && pairing.keys_of(queries_.first).stop >= some.stop)
            return;
        for (int j = 0; j < some.size(); ++j) {
            const Span seeing = pairing.queries_of(some.first + j);
            const Span seen = Span{seeing.first - queries_.first, seeing.stop - queries_.first}.within(kQueries);
            std::fill(tile_[j], tile_[j] + seen.first, kLowest<C>);
            std::fill(tile_[j] + seen.stop, tile_[j] + kQueries, kLowest<C>);
        }
    }

    /// The rows of the table of distances that a tile uses. Key j and query i use the (j - i + queries - 1)th.
    Span band_of(Span some) const {
        const int first = kernel_.distances.zero + some.first - (queries_.stop - 1 + job_.pairing.shift);
        return {first, first + some.size() + queries_.size() - 1};
    }

    /// Those rows, after `work_out`.
    const Tiled<C>& band() const { return band_; }

private:
    void add_distances(Span some) {
        const auto& [table, biases, zero] = kernel_.distances;
        const Span rows = band_of(some);
        const Span present = rows.within(static_cast<int>(table.nrow));
        band_.reset(rows.size(), kernel_.width());
        by_distance_.resize(kBand, kQueries);
        if (present.size() == 0) return;
        copy_block(band_.view().block(present.first - rows.first, 0, present.size(), kernel_.width()),
                   head_of(table, kernel_.heads, job_.head, present.first, present.size()));
        multiply(by_distance_.target(0, rows.size(), lanes_used()), band_.factor(0), q_turned_, false);
        for (int row = present.first; row < present.stop; ++row) {
            const C bias = biases.row<C>(row)[job_.head] * static_cast<C>(kernel_.scale);
            const C* products = by_distance_[row - rows.first];
            const int lead = row - rows.first - (queries_.size() - 1);
            const Span paired = Span{-lead, some.size() - lead}.within(queries_.size());
            for (int i = paired.first; i < paired.stop; ++i) tile_[i + lead][i] += products[i] + bias;
        }
    }

    const Attention& kernel_;
    Job job_{};
    Span keys_{}, queries_{};
    Tiled<C> tile_, q_, q_turned_, k_, v_, band_, by_distance_;
};

template <class C>
class Forward {
public:
    explicit Forward(const Attention& kernel) : kernel_(kernel), scores_(kernel) {}

    void run(const Job& job) {
        if (is_for_few(job)) return for_pieces(job.queries, 1, [&](Span one) { attend_alone(job, one.first); });
        scores_.start(job);
        for_pieces(job.queries, kQueries, [&](Span queries) { attend(job, queries); });
    }

private:
    static constexpr auto d = kTag<C>;

    void attend(const Job& job, Span queries) {
        scores_.take(queries);
        sums_.reset(kernel_.value_width(), kQueries);
        tops_.fill(std::numeric_limits<C>::lowest());
        totals_.fill(0);
        for_pieces(job.pairing.keys_of(queries), kKeys, [&](Span keys) {
            scores_.work_out(keys);
            exponentiate(keys.size());
            multiply(sums_.target(0, sums_.nrow(), scores_.lanes_used()), scores_.values(keys).transposed(),
                     scores_.tile(), true, keys.size());
        });
        out_.resize(queries.size(), sums_.nrow());
        const View log_sums = scores_.query_rows(kernel_.log_sums);
        for (int i = 0; i < queries.size(); ++i) {
            const C total = totals_[i] == 0 ? 1 : totals_[i];
            const C share = 1 / total;
            log_sums.row<C>(i)[0] = totals_[i] == 0 ? 0 : tops_[i] + std::log(total);
            for (Index c = 0; c < sums_.nrow(); ++c) out_[i][c] = sums_[c][i] * share;
        }
        copy_block(scores_.query_rows(kernel_.out), out_.view());
    }

    // Each query's terms are relative to its largest score so far, so a larger one shrinks what has been summed.
    void exponentiate(int keys) {
        const Tiled<C>& tile = scores_.tile();
        for (Index i = 0; i < scores_.lanes_used(); i += lanes(d)) {
            const auto earlier = hn::LoadU(d, &tops_[i]);
            auto top = earlier;
            for (int j = 0; j < keys; ++j) top = hn::Max(top, hn::Load(d, tile[j] + i));
            auto total = hn::Zero(d);
            for (int j = 0; j < keys; ++j) {
                const auto term = weight_of(hn::Load(d, tile[j] + i) - top);
                total = total + term;
                hn::Store(term, d, tile[j] + i);
            }
            const auto shrink = weight_of(earlier - top);
            hn::StoreU(top, d, &tops_[i]);
            hn::StoreU(hn::MulAdd(hn::LoadU(d, &totals_[i]), shrink, total), d, &totals_[i]);
            for (Index c = 0; c < sums_.nrow(); ++c) hn::Store(hn::Load(d, sums_[c] + i) * shrink, d, sums_[c] + i);
        }
    }

    // A decoder's one query would leave most lanes idle, and copying its keys would cost more than using them.
    bool is_for_few(const Job& job) const {
        const bool fills_lanes = kernel_.width() % lanes(d) == 0 && kernel_.value_width() % lanes(d) == 0;
        return job.pairing.queries <= lanes(d) / 4 && fills_lanes && kernel_.q.type == type_of<C>() &&
               !kernel_.distances.are_given();
    }

    // A head is too short a part of each row for the processor to see what comes next.
    template <class Cached>
    static HWY_INLINE const Cached* row_in_turn(const View& head, Index row) {
        const Cached* later = head.row<Cached>(std::min(row + kKeysAhead, head.nrow - 1));
        for (Index c = 0; c < head.ncol; c += 64 / sizeof(Cached)) __builtin_prefetch(later + c, 0, 2);
        return head.row<Cached>(row);
    }

    void attend_alone(const Job& job, int query) {
        using Narrow = std::conditional_t<std::is_same_v<C, float>, BFloat16, C>;
        kernel_.k.type == type_of<C>() ? attend_alone_to<C>(job, query) : attend_alone_to<Narrow>(job, query);
    }

    template <class Cached>
    void attend_alone_to(const Job& job, int query) {
        const Span keys = job.pairing.keys_of(query);
        const auto mine = [&](const View& all) {
            return head_of(all, kernel_.heads, job.head, job.pairing.query_row + query, 1).row<C>(0);
        };
        const View k = head_of(kernel_.k, kernel_.heads, job.head, job.pairing.key_row + keys.first, keys.size());
        const View v = head_of(kernel_.v, kernel_.heads, job.head, job.pairing.key_row + keys.first, keys.size());
        sums_.resize(1, keys.size());
        C* weights = sums_[0];
        C top = std::numeric_limits<C>::lowest();
        const C* q = mine(kernel_.q);
        for (int j = 0; j < keys.size(); ++j) {
            weights[j] = dot(q, row_in_turn<Cached>(k, j), k.ncol) * static_cast<C>(kernel_.scale);
            top = std::max(top, weights[j]);
        }
        std::fill(weights + keys.size(), weights + sums_.stride(), kLowest<C>);
        auto terms = hn::Zero(d);
        for (Index j = 0; j < sums_.stride(); j += lanes(d)) {
            const auto term = weight_of(hn::Load(d, weights + j) - hn::Set(d, top));
            terms = terms + term;
            hn::Store(term, d, weights + j);
        }
        const C total = hn::GetLane(hn::SumOfLanes(d, terms));
        if (total != 0) sums_.scale(1 / total);
        *mine(kernel_.log_sums) = total == 0 ? 0 : top + std::log(total);
        out_.reset(1, v.ncol);
        C* out = out_[0];
        for (int j = 0; j < keys.size(); ++j) {
            const auto* value = row_in_turn<Cached>(v, j);
            const auto weight = hn::Set(d, weights[j]);
            for (Index c = 0; c < v.ncol; c += lanes(d))
                hn::Store(hn::MulAdd(weight, load_wide(value + c), hn::Load(d, out + c)), d, out + c);
        }
        std::copy_n(out, v.ncol, mine(kernel_.out));
    }

    const Attention& kernel_;
    Scores<C> scores_;
    Tiled<C> sums_, out_;
    std::array<C, kQueries> tops_{}, totals_{};
};

// The gradients at the table of distances and at its biases, from one thread's jobs.
template <class C>
struct AtDistances {
    Tiled<C> table, biases;
};

template <class C>
class Backward {
public:
    Backward(const AttentionGradient& kernel, AtDistances<C>& at_distances)
        : kernel_(kernel),
          forward_(kernel.forward),
          scores_(forward_),
          slopes_(kKeys, kQueries),
          at_distances_(at_distances) {}

    void run(const Job& job) {
        const Span all_keys{0, job.pairing.keys};
        scores_.start(job);
        at_k_.reset(all_keys.size(), forward_.width());
        at_v_.reset(all_keys.size(), forward_.value_width());
        for_pieces(job.queries, kQueries, [&](Span queries) {
            take(queries);
            for_pieces(job.pairing.keys_of(queries), kKeys, [&](Span keys) { go_back(job, keys); });
            at_q_.assign_transposed(at_q_turned_, forward_.width());
            at_q_.scale(static_cast<C>(forward_.scale));
            copy_block(scores_.query_rows(kernel_.at_q), at_q_.view().block(0, 0, queries.size(), forward_.width()));
        });
        copy_block(scores_.key_rows(kernel_.at_k, all_keys), at_k_.view());
        copy_block(scores_.key_rows(kernel_.at_v, all_keys), at_v_.view());
    }

private:
    static constexpr auto d = kTag<C>;

    void take(Span queries) {
        scores_.take(queries);
        at_out_.assign(scores_.query_rows(kernel_.at_out));
        at_out_turned_.assign_transposed(at_out_, kQueries);
        out_.assign(scores_.query_rows(forward_.out));
        at_q_turned_.reset(forward_.width(), kQueries);
        const View log_sums = scores_.query_rows(forward_.log_sums);
        for (int i = 0; i < kQueries; ++i) {
            log_sums_[i] = i < queries.size() ? log_sums.row<C>(i)[0] : 0;
            deltas_[i] = i < queries.size() ? dot(at_out_[i], out_[i], out_.stride()) : 0;
        }
    }

    void go_back(const Job& job, Span keys) {
        const Tiled<C>& weights = scores_.tile();
        const int used = scores_.lanes_used();
        scores_.work_out(keys);
        multiply(slopes_.target(0, keys.size(), used), scores_.values(keys), at_out_turned_, false);
        for (int j = 0; j < keys.size(); ++j) {
            for (Index i = 0; i < used; i += lanes(d)) {
                const auto weight = weight_of(hn::Load(d, weights[j] + i) - hn::LoadU(d, &log_sums_[i]));
                hn::Store(weight, d, weights[j] + i);
                hn::Store(weight * (hn::Load(d, slopes_[j] + i) - hn::LoadU(d, &deltas_[i])), d, slopes_[j] + i);
            }
        }
        multiply(at_v_.target(keys.first, keys.size()), weights.factor(0), at_out_, true);
        multiply(at_k_.target(keys.first, keys.size()), slopes_.factor(0), scores_.scaled_queries(), true);
        multiply(at_q_turned_.target(0, forward_.width(), used), scores_.keys(keys).transposed(), slopes_, true,
                 keys.size());
        if (forward_.distances.are_given()) go_back_to_distances(job, keys);
    }

    void go_back_to_distances(const Job& job, Span keys) {
        const Span rows = scores_.band_of(keys);
        const Span present = rows.within(static_cast<int>(forward_.distances.table.nrow));
        const auto queries = static_cast<int>(at_out_.nrow());
        if (present.size() == 0) return;
        const Index place = job.head * forward_.distances.table.nrow;
        by_distance_.reset(rows.size(), kQueries);
        for (int row = present.first; row < present.stop; ++row) {
            C* slopes = by_distance_[row - rows.first];
            const int lead = row - rows.first - (queries - 1);
            const Span paired = Span{-lead, keys.size() - lead}.within(queries);
            for (int i = paired.first; i < paired.stop; ++i) slopes[i] = slopes_[i + lead][i];
            at_distances_.biases[0][place + row] += sum(slopes, kQueries) * static_cast<C>(forward_.scale);
        }
        multiply(at_distances_.table.target(place + present.first, present.size()),
                 by_distance_.factor(present.first - rows.first), scores_.scaled_queries(), true);
        multiply(at_q_turned_.target(0, forward_.width(), scores_.lanes_used()), scores_.band().factor(0).transposed(),
                 by_distance_, true);
    }

    const AttentionGradient& kernel_;
    const Attention& forward_;
    Scores<C> scores_;
    Tiled<C> slopes_, out_, at_out_, at_out_turned_, at_q_, at_q_turned_, at_k_, at_v_, by_distance_;
    std::array<C, kQueries> log_sums_{}, deltas_{};
    AtDistances<C>& at_distances_;
};

// Jobs of at most so many queries, in a list for each thread. The lists take about equally long.
std::vector<std::vector<Job>> deal_jobs(const Attention& kernel, int most_queries) {
    std::vector<std::pair<Job, double>> jobs;
    double total = 0;
    for (int utterance = 0; utterance <= kernel.pairings.count(); ++utterance) {
        const Pairing pairing = kernel.pairings[utterance];
        for (int head = 0; head < kernel.heads; ++head) {
            // Keys that have no query still need their gradient.
            for_pieces({0, std::max(pairing.queries, pairing.keys > 0 ? 1 : 0)}, most_queries, [&](Span queries) {
                const int seen = pairing.keys_of((queries.first + queries.stop) / 2).size();
                const double cost = (queries.size() + 8.0) * (seen + 8.0);
                jobs.emplace_back(Job{pairing, head, queries.within(pairing.queries)}, total + cost / 2);
                total += cost;
            });
        }
    }
    const auto cost = static_cast<Index>(std::min(total * kernel.width() / 8, 0x1p60));
    std::vector<std::vector<Job>> lists(std::min(std::ssize(jobs), threads_for(cost)));
    for (const auto& [job, middle] : jobs)
        lists[static_cast<std::size_t>(middle / total * lists.size())].push_back(job);
    return lists;
}

template <class C>
void attend_in(const Attention& kernel) {
    const auto lists = deal_jobs(kernel, 8 * kQueries);
    run_tasks(std::ssize(lists), [&](Index task) {
        Forward<C> forward(kernel);
        for (const Job& job : lists[task]) forward.run(job);
    });
}

template <class C>
void write_distances(const AttentionGradient& kernel, std::span<const AtDistances<C>> shares) {
    const Index nrow = kernel.at_table.nrow;
    const int heads = kernel.forward.heads;
    Tiled<C> total;
    for (int head = 0; head < heads; ++head) {
        total.reset(nrow, kernel.forward.width());
        for (Index row = 0; row < nrow; ++row) {
            C at_bias = 0;
            for (const auto& [table, biases] : shares) {
                at_bias += biases[0][head * nrow + row];
                for (Index c = 0; c < total.ncol(); ++c) total[row][c] += table[head * nrow + row][c];
            }
            kernel.at_biases.row<C>(row)[head] = at_bias;
        }
        copy_block(head_of(kernel.at_table, heads, head, 0, nrow), total.view());
    }
}

template <class C>
void go_back_in(const AttentionGradient& kernel) {
    const Attention& forward = kernel.forward;
    const auto lists = deal_jobs(forward, kernels::kMostAttended);
    std::vector<AtDistances<C>> shares(lists.size());
    run_tasks(std::ssize(lists), [&](Index task) {
        shares[task].table.reset(forward.heads * kernel.at_table.nrow, forward.width());
        shares[task].biases.reset(1, forward.heads * kernel.at_table.nrow);
        Backward<C> backward(kernel, shares[task]);
        for (const Job& job : lists[task]) backward.run(job);
    });
    if (forward.distances.are_given()) write_distances<C>(kernel, shares);
}

void attention(const Attention& kernel) {
    (kernel.q.type == Type::Double ? attend_in<double> : attend_in<float>)(kernel);
}

void attention_gradient(const AttentionGradient& kernel) {
    (kernel.at_q.type == Type::Double ? go_back_in<double> : go_back_in<float>)(kernel);
    if (!kernel.is_rotary) return;
    launch(kHost, kernel.unrotation_of_q());
    launch(kHost, kernel.unrotation_of_k());
}

}  // namespace
}  // namespace nerv::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nerv::host {
namespace {

const HostKernels kRegistered(NERV_DISPATCH(attention), NERV_DISPATCH(attention_gradient));

}  // namespace
}  // namespace nerv::host
#endif
