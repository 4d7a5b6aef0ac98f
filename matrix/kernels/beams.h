// A search for sequences of labels whose state stays on the device. Each of several windows has a beam of neighbouring
// rows, and a row whose score is -inf is idle. Greedy search is a beam of one.
#pragma once

#include <cmath>

#include "core/view.h"

namespace nerv::kernels {

/// Extends each window's hypotheses by their best labels. A hypothesis leaves its row to its best successor, and any
/// others take rows that are given up, so no parent's row is overwritten.
struct ExtendBeams {
    static constexpr int kMostBeam = 64;

    enum Progress : std::uint8_t { steps, ended, state, kProgressColumns };
    enum State : std::uint8_t { searching, finished, met_nan };
    /// `last_time` is the last label from `first_time` on.
    enum Trail : std::uint8_t { label, parent, score, last_time, kTrailColumns };
    enum Limit : std::uint8_t { text_bar, earliest_time, kLimitColumns };

    View scores;  ///< Float, of each row's labels
    View totals;  ///< Float, their log-sum-exp
    View best;    ///< Int, each row's best labels in order

    View progress;  ///< Int, for each window; it starts as zeros
    View trail;     ///< Double, the rows after each step, one step below the other
    View endings;   ///< Double, in a window's rows: the step, the parent and the score of each hypothesis that ended

    /// For the next step: each row's label and its parent's row, as Int. `limits`, in Float, holds what to add to the
    /// scores of text and the first label of a time that may follow, by Whisper's rule that times come in pairs and
    /// never go back.
    View tokens, parents, limits;
    int beam, end_label, first_time;

    struct Successor {
        int parent, label;
        double score;
    };

    NERV_SHARED int& progress_of(int window, Progress column) const { return progress.row<int>(window)[column]; }
    NERV_SHARED double* cell(int step, int row) const { return trail.row<double>(step * scores.nrow + row); }

    NERV_SHARED Successor successor(int step, int row, int rank) const {
        const double start = row % beam == 0 ? 0 : -INFINITY;
        const double so_far = step == 0 ? start : cell(step - 1, row)[score];
        const int chosen = rank < best.ncol ? best.row<int>(row)[rank] : -1;
        if (so_far == -INFINITY || chosen < 0 || chosen >= scores.ncol) return {row, end_label, -INFINITY};
        return {row, chosen, so_far + (scores.row<float>(row)[chosen] - *totals.row<float>(row))};
    }

    /// Lists the successors that go on, the best first, and returns their number.
    NERV_SHARED int select(int window, int step, Successor* kept) const {
        const int first = window * beam;
        std::uint8_t taken[kMostBeam];
        for (int k = 0; k < beam; ++k) taken[k] = 0;
        int count = 0;
        for (int& endings_count = progress_of(window, ended); endings_count >= 0 && endings_count < beam;) {
            if (count == beam) return count;
            Successor next{first, end_label, -INFINITY};
            for (int k = 0; k < beam; ++k) {
                const Successor other = successor(step, first + k, taken[k]);
                if (other.score != other.score) return progress_of(window, state) = met_nan, 0;
                if (other.score > next.score) next = other;
            }
            if (next.score == -INFINITY) return count;
            ++taken[next.parent - first];
            if (next.label != end_label) {
                kept[count++] = next;
                continue;
            }
            auto* ending = endings.row<double>(first + endings_count++);
            ending[0] = step;
            ending[parent] = next.parent;
            ending[score] = next.score;
        }
        return 0;
    }

    NERV_SHARED void record(int step, int row, const Successor& next) const {
        const double* before = step > 0 ? cell(step - 1, next.parent) : nullptr;
        const bool is_time = next.label >= first_time;
        const bool ends_text = is_time && before != nullptr && before[label] < first_time;
        const double time_before = before != nullptr ? before[last_time] : 0;
        double* now = cell(step, row);
        now[label] = next.label;
        now[parent] = next.parent;
        now[score] = next.score;
        now[last_time] = is_time ? next.label : time_before;
        *tokens.row<int>(row) = next.label;
        *parents.row<int>(row) = next.parent;
        const auto earliest = static_cast<float>(now[last_time] + (ends_text ? 0 : 1));
        limits.row<float>(row)[text_bar] = ends_text ? -INFINITY : 0;
        limits.row<float>(row)[earliest_time] = is_time && !ends_text ? INFINITY : earliest;
    }

    NERV_SHARED void extend(int window) const {
        const int step = progress_of(window, steps);
        if (progress_of(window, state) != searching || step < 0 || (step + Index{1}) * scores.nrow > trail.nrow) return;
        Successor kept[kMostBeam];
        const int count = select(window, step, kept);
        const int first = window * beam;
        const auto bit = [&](int row) { return std::uint64_t{1} << (row - first); };
        std::uint64_t inherited = 0;
        int homeless = 0;
        for (int k = 0; k < count; ++k) {
            const Successor next = kept[k];
            if ((inherited & bit(next.parent)) != 0) {
                kept[homeless++] = next;
            } else {
                inherited |= bit(next.parent);
                record(step, next.parent, next);
            }
        }
        for (int row = first, housed = 0; row < first + beam; ++row) {
            if ((inherited & bit(row)) != 0) continue;
            record(step, row, housed < homeless ? kept[housed++] : Successor{row, end_label, -INFINITY});
        }
        ++progress_of(window, steps);
        if (count == 0 && progress_of(window, state) == searching) progress_of(window, state) = finished;
    }
};

/// Row `places[i]` of the cache gets row i of `in`. A place outside it gets nothing.
struct PutRows {
    View cache, in;
    const std::int32_t* places;

    NERV_SHARED bool has_place(Index row) const { return places[row] >= 0 && places[row] < cache.nrow; }
};

/// `caches` holds one cache below the other, and each has `capacity` rows for each sequence. A sequence whose parent is
/// another gets the first `lengths` rows of that one's. A parent must be its own parent.
struct FollowParents {
    View caches;
    const std::int32_t* parents;
    const std::int32_t* lengths;
    Index sequences, capacity;

    struct Move {
        Index to, from, nrow;
    };

    /// Of one sequence in one cache.
    NERV_SHARED Move move(Index number) const {
        const Index sequence = number % sequences;
        const Index parent = parents[sequence];
        const Index length = lengths[sequence];
        const bool moves = parent != sequence && parent >= 0 && parent < sequences && length >= 0 && length <= capacity;
        return {number * capacity, (number - sequence + parent) * capacity, moves ? length : 0};
    }
};

}  // namespace nerv::kernels
