// The native half of nerv.corpus. lua/nerv/corpus has checked the options.
#include "bind/options.h"
#include "bind/registry.h"
#include "corpus/loader.h"
#include "corpus/stream.h"
#include "ops/copy.h"
#include "ops/layout.h"
#include "speech/resample.h"

namespace nerv::bind {
namespace {

using corpus::Corpus;

std::shared_ptr<Corpus> corpus_at(const Call& call) { return call.object<Corpus>(1, "the corpus", "a corpus"); }

std::optional<std::string> optional_string(const Call& call, int at, std::string_view name) {
    return call.is_absent(at) ? std::nullopt : std::optional(call.string(at, name));
}

Matrix row_of(const std::vector<Index>& numbers) {
    Matrix row = Matrix::packed(kHost, Type::Long, 1, std::ssize(numbers));
    std::ranges::copy(numbers, row.view().row<Index>(0));
    return row;
}

corpus::Poll poll_at(const Call& call, int at) {
    return [&call, at] {
        lua_pushvalue(call.L, at);
        lua_call(call.L, 0, 0);
    };
}

using corpus::Augmentation;

std::shared_ptr<Augmentation> augmentation_at(const Call& call, int at) {
    return call.object<Augmentation>(at, "the steps", "an augmentation");
}

// (augmentation, name, probability, numbers, sounds, allow_commands, poll)
int add_augment_step(Call& call) {
    namespace augment = corpus::augment;
    const std::string name = call.string(2, "the name");
    std::vector<double> numbers(call.list_length(4, "the numbers"));
    for (int k = 0; k < std::ssize(numbers); ++k) {
        lua_rawgeti(call.L, 4, k + 1);
        numbers[k] = call.number(-1, "a number");
        lua_pop(call.L, 1);
    }
    if (numbers.empty()) call.reject(4, "the numbers", "at least one");
    const augment::Range range{numbers.front(), numbers.back()};
    const auto sounds = call.is_absent(5) ? nullptr
                                          : corpus::open_sounds(call.string(5, "input"), call.flag(6, "allow_commands"),
                                                                poll_at(call, 7));
    Augmentation::Step step{augment::Function{}, call.number(3, "probability")};
    if (name == "speed") step.work = augment::Speed{numbers};
    if (name == "gain") step.work = augment::Gain{range};
    if (name == "noise") step.work = augment::Noise{range, sounds};
    if (name == "reverb") step.work = augment::Reverb{range, sounds};
    augmentation_at(call, 1)->steps.push_back(std::move(step));
    return call.push(sounds ? sounds->size() : Index{0});
}

// (options, steps, augmentation, tokenizer, poll)
int open(Call& call) {
    const Options given(call, 1,
                        {"input", "target", "label_list", "speakers", "utt2spk", "speaker_stats", "allow_commands",
                         "permissive", "token_kind", "length_tolerance", "threads"});
    const corpus::Settings settings{
        .input = given.string("input").value_or(""),
        .target = given.string("target").value_or(""),
        .label_list = given.string("label_list"),
        .tokenizer = call.find_object<tokens::Tokenizer>(4),
        .token_kind = given.string("token_kind"),
        .speaker_names = given.strings("speakers"),
        .speakers = {given.string("utt2spk"), given.string("speaker_stats")},
        .augmentation = *augmentation_at(call, 3),
        .allow_commands = given.flag("allow_commands").value_or(false),
        .permissive = given.flag("permissive").value_or(false),
        .length_tolerance = given.integer("length_tolerance").value_or(0),
        .threads = std::max<Index>(given.integer("threads").value_or(corpus::default_threads()), 1),
    };
    const auto transform = call.object<speech::Transform>(2, "the steps", "a transform");
    return call.push_object("corpus", std::make_shared<Corpus>(settings, *transform, poll_at(call, 5)));
}

void set_speakers(const Call& call, const Corpus& corpus) {
    lua_newtable(call.L);
    int at = 0;
    for (const std::string& name : corpus.speaker_names()) {
        call.push(name);
        lua_rawseti(call.L, -2, ++at);
    }
    lua_setfield(call.L, -2, "speakers");
}

void set_skipped(const Call& call, const Corpus& corpus) {
    lua_newtable(call.L);
    int at = 0;
    for (const corpus::Skipped& skip : corpus.skipped()) {
        lua_createtable(call.L, 0, 2);
        call.set_field("key", corpus.inputs().key(skip.position));
        call.set_field("reason", skip.reason);
        lua_rawseti(call.L, -2, ++at);
    }
    lua_setfield(call.L, -2, "skipped");
}

// By the step's number.
void set_stats(const Call& call, const speech::Transform& transform) {
    lua_newtable(call.L);
    for (int step = 0; step < transform.size(); ++step) {
        const auto* cmvn = std::get_if<speech::steps::Cmvn>(&transform.steps[step].work);
        if (cmvn == nullptr || cmvn->stats.empty()) continue;
        call.push(cmvn->stats.matrix());
        lua_rawseti(call.L, -2, step + 1);
    }
    lua_setfield(call.L, -2, "stats");
}

int summary(Call& call) {
    const auto corpus = corpus_at(call);
    const auto [left, right] = corpus->context();
    lua_newtable(call.L);
    call.set_field("utterances", std::ssize(corpus->utterances()));
    call.set_field("dim", ops::spliced_width(Matrix(kHost, Type::Float, 0, corpus->width()), left, right));
    call.set_field("class_counts", row_of(corpus->class_counts()));
    call.set_field("last_class", corpus->last_class().label);
    call.set_field("key_of_last_class", corpus->inputs().key(corpus->last_class().position));
    call.set_field("fingerprint", std::to_string(corpus->fingerprint()));
    call.set_field("least_bytes", corpus->labels_frames() ? corpus::Stream::least_bytes(*corpus) : 0);
    set_speakers(call, *corpus);
    set_skipped(call, *corpus);
    set_stats(call, corpus->transform());
    return 1;
}

corpus::Epoch epoch_at(const Call& call, int at) {
    corpus::Epoch epoch{.number = call.integer(at, "the epoch")};
    if (!call.is_absent(at + 1)) epoch.seed = call.integer(at + 1, "the seed");
    return epoch;
}

/// A row of Long with a number for each utterance.
template <class Number>
int push_for_each(const Call& call, const Corpus& corpus, Number number) {
    const Matrix row = Matrix::packed(kHost, Type::Long, 1, std::ssize(corpus.utterances()));
    std::ranges::transform(corpus.utterances(), row.view().row<Index>(0), number);
    return call.push(row);
}

// (corpus, epoch, seed)
int expected_rows(Call& call) {
    const auto corpus = corpus_at(call);
    const corpus::Epoch epoch = epoch_at(call, 2);
    return push_for_each(call, *corpus,
                         [&](const corpus::Utterance& one) { return corpus->expected_rows(one, epoch); });
}

// Of transcripts.
int least_frames(Call& call) { return push_for_each(call, *corpus_at(call), std::mem_fn(&corpus::Utterance::target)); }

const corpus::Utterance& utterance_at(const Call& call, int at, const Corpus& corpus) {
    const Index number = call.integer(at, "the utterance");
    if (number < 1 || number > std::ssize(corpus.utterances())) call.reject(at, "the utterance", "one of the corpus");
    return corpus.utterances()[number - 1];
}

// (corpus, number from 1)
int key(Call& call) {
    const auto corpus = corpus_at(call);
    return call.push(corpus->inputs().key(utterance_at(call, 2, *corpus).position));
}

int labels(Call& call) {
    const auto corpus = corpus_at(call);
    const Matrix row = corpus->labels(utterance_at(call, 2, *corpus));
    return call.push(ops::reshape(row, row.ncol(), 1));
}

std::shared_ptr<corpus::Loader> loader_at(const Call& call) {
    return call.object<corpus::Loader>(1, "the loader", "a loader");
}

// (corpus, buffer's bytes)
int open_loader(Call& call) {
    return call.push_object("corpus_loader",
                            std::make_shared<corpus::Loader>(corpus_at(call), call.integer(2, "buffer_bytes")));
}

// (loader, numbers from 1, epoch, seed)
int start_loader(Call& call) {
    std::vector<Index> order(call.list_length(2, "the order"));
    for (int k = 0; k < std::ssize(order); ++k) {
        lua_rawgeti(call.L, 2, k + 1);
        order[k] = call.integer(-1, "an utterance") - 1;
        lua_pop(call.L, 1);
    }
    loader_at(call)->start(std::move(order), epoch_at(call, 3));
    return 0;
}

// (loader, poll, function of a step's number, the samples, their rate and a seed). It gives features, or nil and why
// not.
int take(Call& call) {
    const auto run_step = [&](Index step, const Matrix& samples, Index rate, Index seed) {
        lua_pushvalue(call.L, 3);
        call.push(step + 1);
        call.push(samples);
        call.push(rate);
        call.push(seed);
        lua_call(call.L, 4, 1);
        Matrix result = ops::copy_as(call.matrix(-1, "the function's result"), kHost, Type::Float);
        lua_pop(call.L, 1);
        speech::require_samples(result);
        return result;
    };
    const auto taken = loader_at(call)->take(run_step, poll_at(call, 2));
    if (const auto* features = std::get_if<Matrix>(&taken)) return call.push(*features);
    lua_pushnil(call.L);
    return 1 + call.push(std::get<corpus::Skip>(taken).reason);
}

int stop_loader(Call& call) {
    loader_at(call)->stop();
    return 0;
}

/// Empty once it is closed.
using OpenStream = std::optional<corpus::Stream>;

// (corpus, matrix class, buffer's bytes, whether utterances stay whole, seed, whether ranks share the reading)
int open_stream(Call& call) {
    const Device device = call.matrix_class(2, "the class").device();
    const Index bytes = call.integer(3, "buffer_bytes");
    corpus::Shuffle shuffle{.keeps_utterances_whole = call.flag(4, "the flag")};
    if (!call.is_absent(5)) shuffle.seed = call.integer(5, "the seed");
    dist::Group* ranks = call.flag(6, "the flag") ? dist::Group::get() : nullptr;
    auto stream = std::make_shared<OpenStream>(std::in_place, corpus_at(call), device, bytes, shuffle, ranks);
    return call.push_object("corpus_stream", std::move(stream));
}

std::shared_ptr<OpenStream> stream_at(const Call& call) { return call.object<OpenStream>(1, "the stream", "a stream"); }

corpus::Stream& unclosed(OpenStream& stream) {
    if (!stream) fail("the feed has been closed");
    return *stream;
}

int start(Call& call) {
    unclosed(*stream_at(call)).start(call.integer(2, "the epoch"));
    return 0;
}

// A list of rows of Long.
int lengths(Call& call) {
    const auto chunks = unclosed(*stream_at(call)).lengths();
    lua_newtable(call.L);
    int at = 0;
    for (const std::vector<Index>& chunk : chunks) {
        call.push(row_of(chunk));
        lua_rawseti(call.L, -2, ++at);
    }
    return 1;
}

int reach(Call& call) {
    unclosed(*stream_at(call)).reach(call.integer(2, "the frame"));
    return 0;
}

int deal(Call& call) {
    unclosed(*stream_at(call))
        .deal(call.matrix(2, "the input"), call.matrix(3, "the target"), call.integer(4, "the frame"));
    return 0;
}

int close(Call& call) {
    *stream_at(call) = std::nullopt;
    return 0;
}

// (utt2spk, table of statistics, allow_commands)
int open_speakers(Call& call) {
    const corpus::Speakers::Files files{optional_string(call, 1, "utt2spk"), optional_string(call, 2, "the stats")};
    return call.push_object("speakers", std::make_shared<corpus::Speakers>(files, call.flag(3, "allow_commands")));
}

// (speakers, key, listed speaker, stats to add first). It gives nothing while there are none.
int speaker_stats(Call& call) {
    const auto speakers = call.object<corpus::Speakers>(1, "the speakers", "those of a corpus");
    const auto found = speakers->find(call.string(2, "the key"), optional_string(call, 3, "the speaker"));
    if (const auto* skip = std::get_if<corpus::Skip>(&found)) fail(skip->reason);
    speech::Statistics& stats = *std::get<speech::Statistics*>(found);
    if (!call.is_absent(4)) stats += speech::Statistics(call.matrix(4, "the stats"));
    return stats.empty() ? 0 : call.push(stats.matrix());
}

const Bindings kRegistered([] {
    define("corpus", {{"open", open},
                      {"summary", summary},
                      {"expected_rows", expected_rows},
                      {"least_frames", least_frames},
                      {"key", key},
                      {"labels", labels}});
    define("augmentation",
           {{"new", [](Call& call) { return call.push_object("augmentation", std::make_shared<Augmentation>()); }},
            {"add_step", add_augment_step}});
    define("corpus_loader", {{"open", open_loader}, {"start", start_loader}, {"take", take}, {"stop", stop_loader}});
    define("corpus_stream", {{"open", open_stream},
                             {"start", start},
                             {"lengths", lengths},
                             {"reach", reach},
                             {"deal", deal},
                             {"close", close}});
    define("speakers", {{"open", open_speakers}, {"stats", speaker_stats}});
});

}  // namespace
}  // namespace nerv::bind
