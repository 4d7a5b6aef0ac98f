#include "corpus/corpus.h"

namespace nerv::corpus {
namespace {

using speech::steps::Cmvn;

// A longer run would read its recording less often, but mix the speakers of a buffer less well.
constexpr Index kLongestRun = 32;
constexpr Index kTasksBetweenPolls = 256;
constexpr Index kUtterancesForEstimates = 10000;
constexpr Index kSkipsNamed = 3;
constexpr double kPeriodsInAMillisecond = 1e4;
constexpr double kUsualPeriod = 10 * kPeriodsInAMillisecond;

const Cmvn* cmvn_at(const speech::Transform& transform, Index step, Cmvn::Scope scope) {
    const auto* cmvn = std::get_if<Cmvn>(&transform.steps[step].work);
    return cmvn != nullptr && cmvn->scope == scope ? cmvn : nullptr;
}

std::optional<Index> find_speaker_step(const speech::Transform& transform) {
    for (Index step = 0; step < transform.size(); ++step) {
        if (cmvn_at(transform, step, Cmvn::Scope::speaker) != nullptr) return step;
    }
    return std::nullopt;
}

double period_of(const speech::Transform& transform, const io::Info& info) {
    for (const auto& step : transform.steps) {
        const auto* options = std::get_if<speech::FeatureOptions>(&step.work);
        if (options != nullptr) return options->frame_shift * kPeriodsInAMillisecond;
    }
    return info.period > 0 ? static_cast<double>(info.period.value_or(0)) : kUsualPeriod;
}

/// Where each run starts, and then where the last one stops.
std::vector<Index> find_runs(const Inputs& inputs) {
    const std::unique_ptr<io::Reader> reader = inputs.reader();
    std::vector<Index> starts{0};
    for (Index position = 1; position < std::ssize(inputs.keys()); ++position) {
        if (position - starts.back() == kLongestRun || !reader->shares_recording(position)) starts.push_back(position);
    }
    starts.push_back(std::ssize(inputs.keys()));
    return starts;
}

/// Calls `find(task, reader)` on the crew's threads, and `take(task, result)` in the tasks' order on this one.
template <class Find, class Take>
void in_order(Crew crew, Index tasks, const Poll& poll, Find find, Take take) {
    for (Index first = 0; first < tasks; first += kTasksBetweenPolls) {
        std::vector<std::invoke_result_t<Find, Index, io::Reader&>> results(
            std::min(kTasksBetweenPolls, tasks - first));
        crew.start(std::ssize(results), [&](Index k, io::Reader& reader) { results[k] = find(first + k, reader); });
        crew.finish();
        for (Index k = 0; k < std::ssize(results); ++k) take(first + k, results[k]);
        poll();
    }
}

// FNV-1a, a word at a time.
void mix(std::uint64_t& hash, std::uint64_t word) {
    constexpr std::uint64_t kPrime = 0x100'0000'01B3;
    hash = (hash ^ word) * kPrime;
}

}  // namespace

kernels::Draw noise_for(const Utterance& utterance, std::uint64_t seed, Index epoch) {
    return {~seed, (static_cast<std::uint64_t>(epoch) << 32) + utterance.position};
}

Corpus::Corpus(const Settings& settings, speech::Transform transform, const Poll& poll)
    : transform_(std::move(transform)),
      speaker_step_(find_speaker_step(transform_)),
      threads_(settings.threads),
      inputs_(settings.input, settings.allow_commands, poll),
      labels_(settings.target, settings.label_list, settings.allow_commands, poll),
      speakers_(settings.speakers, settings.allow_commands),
      class_counts_(labels_.listed()),
      buffered_steps_(transform_.size()) {
    survey(settings.length_tolerance, poll);
    labels_.end_search();
    refuse_if_most_are_skipped();
    for (Index step = 0; step < transform_.size(); ++step) {
        const Cmvn* global = cmvn_at(transform_, step, Cmvn::Scope::global);
        if (global != nullptr && global->stats.empty()) estimate(step, poll);
    }
    const auto* last = transform_.steps.empty() ? nullptr : &transform_.steps.back().work;
    if (const auto* splice = std::get_if<speech::steps::Splice>(last)) {
        context_ = *splice;
        --buffered_steps_;
    }
    const Utterance& first = utterances_.front();
    width_ = features(first, *inputs_.reader(), noise_for(first)).ncol();
}

Matrix Corpus::transformed(io::Entry entry, Index steps, const speech::Transform::Context& context) const {
    speech::Recording input{std::move(entry.matrix), std::nullopt, "it"};
    if (entry.info.rate) input.rate = static_cast<double>(*entry.info.rate);
    return transform_.apply_to_entry(std::move(input), steps, context);
}

Matrix Corpus::features(const Utterance& utterance, io::Reader& reader, kernels::Draw noise) const {
    return inputs_.about(utterance.position, [&] {
        Matrix found = transformed(reader.read(utterance.position), buffered_steps_, {utterance.speaker, noise});
        if (found.nrow() != utterance.rows || (width_ > 0 && found.ncol() != width_)) {
            fail("it has changed since the corpus was opened, and now gives ", found);
        }
        return found;
    });
}

void Corpus::survey(Index tolerance, const Poll& poll) {
    const std::vector<Index> starts = find_runs(inputs_);
    const auto look_at_run = [&](Index run, io::Reader& reader) {
        std::vector<Sighting> seen;
        for (Index position = starts[run]; position < starts[run + 1]; ++position) {
            seen.push_back(inputs_.about(position, [&] { return look_at(position, reader); }));
        }
        return seen;
    };
    const auto admit_run = [&](Index run, const std::vector<Sighting>& seen) {
        for (Index position = starts[run]; position < starts[run + 1]; ++position) {
            const Sighting& own = seen[position - starts[run]];
            auto skip = inputs_.about(position, [&] { return admit(position, run, own, tolerance); });
            if (skip) skipped_.push_back({position, std::move(skip->reason)});
        }
    };
    in_order(Crew(inputs_, threads_), std::ssize(starts) - 1, poll, look_at_run, admit_run);
}

// Stored features show their length in a header. Audio, and a speaker's statistics, must be worked out.
Corpus::Sighting Corpus::look_at(Index position, io::Reader& reader) const {
    const bool gathers = speaker_step_ && speakers_.need_gathering();
    if (!gathers && transform_.audio_steps() == 0) {
        io::Outline outline = reader.outline(position);
        if (!outline.info.rate) return {std::move(outline)};
    }
    const io::Entry entry = reader.read(position);
    const Index steps = gathers ? speaker_step_.value_or(0) : transform_.audio_steps();
    const Matrix found = transformed(entry, steps, {.noise = noise_for({.position = position})});
    Sighting seen{io::Outline::of({found, entry.info})};
    if (gathers && !found.empty()) seen.stats = speech::Statistics(speech::cmvn_stats({found}));
    return seen;
}

std::optional<Skip> Corpus::admit(Index position, Index run, const Sighting& seen, Index tolerance) {
    const auto& [rows, width, info] = seen.outline;
    const std::string& key = inputs_.keys()[position];
    if (rows == 0 || width == 0) return Skip{"it has no frames"};
    if (surveyed_width_.value_or(width) != width) {
        fail("it has ", width, " columns, but those before it have ", surveyed_width_.value_or(0));
    }
    surveyed_width_ = width;

    // As in Kaldi, a speaker's statistics count the utterances without labels too. Recognition will.
    speech::Statistics* speaker = nullptr;
    if (speaker_step_) {
        const auto found = speakers_.find(key, info.speaker);
        if (const auto* skip = std::get_if<Skip>(&found)) return *skip;
        speaker = std::get<speech::Statistics*>(found);
        *speaker += seen.stats;
    }

    const auto found = labels_.find(key, info.name, period_of(transform_, info));
    if (const auto* skip = std::get_if<Skip>(&found)) return *skip;
    const Index labelled = labels_.count(std::get<Index>(found));
    if (labelled == 0 || std::abs(labelled - rows) > tolerance) {
        return Skip{text("it has ", rows, " frames, but ", labelled, " labels")};
    }
    utterances_.push_back({position, rows, std::min(rows, labelled), std::get<Index>(found), run, speaker});
    count_labels(utterances_.back());
    return std::nullopt;
}

void Corpus::count_labels(const Utterance& utterance) {
    for (const unsigned char letter : inputs_.keys()[utterance.position]) mix(fingerprint_, letter);
    const Matrix row = labels(utterance);
    std::for_each_n(row.view().row<std::int32_t>(0), row.size(), [&](Index label) {
        if (label >= std::ssize(class_counts_)) class_counts_.resize(label + 1);
        if (label > last_class_.label) last_class_ = {label, utterance.position};
        ++class_counts_[label];
        mix(fingerprint_, label);
    });
}

void Corpus::refuse_if_most_are_skipped() const {
    if (skipped_.size() <= utterances_.size()) return;
    std::string examples;
    for (const Skipped& skip : std::span(skipped_).first(std::min(kSkipsNamed, std::ssize(skipped_)))) {
        examples += text("; ", io::quote(inputs_.keys()[skip.position]), ": ", skip.reason);
    }
    fail(inputs_.name(), ": ", skipped_.size(), " of its ", inputs_.keys().size(), " utterances cannot be used",
         examples);
}

void Corpus::estimate(Index step, const Poll& poll) {
    const Index all = std::ssize(utterances_);
    const Index used = std::min(all, kUtterancesForEstimates);
    const auto measure = [&](Index k, io::Reader& reader) {
        const Utterance& utterance = utterances_[k * all / used];
        return inputs_.about(utterance.position, [&] {
            const Matrix found =
                transformed(reader.read(utterance.position), step, {utterance.speaker, noise_for(utterance)});
            return speech::Statistics(speech::cmvn_stats({found}));
        });
    };
    speech::Statistics total;
    in_order(Crew(inputs_, threads_), used, poll, measure,
             [&](Index, const speech::Statistics& stats) { total += stats; });
    std::get<Cmvn>(transform_.steps[step].work).stats = std::move(total);
}

}  // namespace nerv::corpus
