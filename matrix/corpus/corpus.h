// Labelled utterances that stay on disk. Opening a corpus surveys them, so that an epoch's every frame has a known
// place before any is read.
#pragma once

#include "corpus/crew.h"
#include "corpus/speakers.h"

namespace nerv::corpus {

struct Settings {
    std::string input;
    std::string target;
    std::optional<std::string> label_list;
    Speakers::Files speakers;
    bool allow_commands;
    Index length_tolerance;  ///< by how many frames features and labels may differ; the longer are then cut
    Index threads;
};

struct Utterance {
    Index position;  ///< among the inputs
    Index rows;      ///< that its features have
    Index frames;    ///< that also have a label
    Index labels;    ///< their position
    Index run;       ///< utterances of one run are cut from one recording, and are best read together
    const speech::Statistics* speaker;
};

struct Skipped {
    Index position;
    std::string reason;
};

/// A label, and the position of the first utterance that has it.
struct Occurrence {
    Index label;
    Index position;
};

/// Nothing changes after it is opened, and several threads may use it.
class Corpus {
public:
    /// Estimates the statistics that the transform's global steps lack.
    Corpus(const Settings& settings, speech::Transform transform, const Poll& poll);

    const Inputs& inputs() const { return inputs_; }
    const speech::Transform& transform() const { return transform_; }
    const std::vector<Utterance>& utterances() const { return utterances_; }
    const std::vector<Skipped>& skipped() const { return skipped_; }
    Index threads() const { return threads_; }

    /// How many frames each class has.
    const std::vector<Index>& class_counts() const { return class_counts_; }
    Occurrence last_class() const { return last_class_; }
    /// A hash of the keys and the labels.
    std::uint64_t fingerprint() const { return fingerprint_; }

    /// The transform's last step, if it splices. Rows are `width` wide before it.
    speech::steps::Splice context() const { return context_; }
    Index width() const { return width_; }

    /// An utterance's Float features, all but spliced, and its row of Int labels.
    Matrix features(const Utterance& utterance, io::Reader& reader, kernels::Draw noise) const;
    Matrix labels(const Utterance& utterance) const { return labels_.read(utterance.labels).cols(0, utterance.frames); }

private:
    struct Sighting {
        io::Outline outline;
        speech::Statistics stats;
    };

    Matrix transformed(io::Entry entry, Index steps, const speech::Transform::Context& context) const;
    void survey(Index tolerance, const Poll& poll);
    Sighting look_at(Index position, io::Reader& reader) const;
    std::optional<Skip> admit(Index position, Index run, const Sighting& seen, Index tolerance);
    void count_labels(const Utterance& utterance);
    void refuse_if_most_are_skipped() const;
    void estimate(Index step, const Poll& poll);

    speech::Transform transform_;
    std::optional<Index> speaker_step_;
    Index threads_;
    Inputs inputs_;
    Labels labels_;
    Speakers speakers_;

    std::vector<Utterance> utterances_;
    std::vector<Skipped> skipped_;
    std::optional<Index> surveyed_width_;
    std::vector<Index> class_counts_;
    Occurrence last_class_{-1, 0};
    std::uint64_t fingerprint_ = 0;

    speech::steps::Splice context_;
    Index buffered_steps_;
    Index width_ = 0;
};

/// The dither of an utterance, apart from the one random stream, which threads must not touch.
kernels::Draw noise_for(const Utterance& utterance, std::uint64_t seed = 0, Index epoch = 0);

}  // namespace nerv::corpus
