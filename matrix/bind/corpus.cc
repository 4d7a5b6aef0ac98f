// The native half of nerv.corpus. lua/nerv/corpus has checked the options.
#include "bind/options.h"
#include "bind/registry.h"
#include "corpus/stream.h"
#include "ops/layout.h"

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

// (options, steps, poll)
int open(Call& call) {
    const Options given(
        call, 1,
        {"input", "target", "label_list", "utt2spk", "speaker_stats", "allow_commands", "length_tolerance", "threads"});
    const corpus::Settings settings{
        .input = given.string("input").value_or(""),
        .target = given.string("target").value_or(""),
        .label_list = given.string("label_list"),
        .speakers = {given.string("utt2spk"), given.string("speaker_stats")},
        .allow_commands = given.flag("allow_commands").value_or(false),
        .length_tolerance = given.integer("length_tolerance").value_or(0),
        .threads = std::max<Index>(given.integer("threads").value_or(corpus::default_threads()), 1),
    };
    const auto transform = call.object<speech::Transform>(2, "the steps", "a transform");
    const auto poll = [&] {
        lua_pushvalue(call.L, 3);
        lua_call(call.L, 0, 0);
    };
    return call.push_object("corpus", std::make_shared<Corpus>(settings, *transform, poll));
}

void set_skipped(const Call& call, const Corpus& corpus) {
    lua_newtable(call.L);
    int at = 0;
    for (const corpus::Skipped& skip : corpus.skipped()) {
        lua_createtable(call.L, 0, 2);
        call.set_field("key", corpus.inputs().keys()[skip.position]);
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
    call.set_field("key_of_last_class", corpus->inputs().keys()[corpus->last_class().position]);
    call.set_field("fingerprint", std::to_string(corpus->fingerprint()));
    call.set_field("least_bytes", corpus::Stream::least_bytes(*corpus));
    set_skipped(call, *corpus);
    set_stats(call, corpus->transform());
    return 1;
}

/// One `for` loop over the utterances.
struct Loop {
    std::shared_ptr<Corpus> corpus;
    std::unique_ptr<io::Reader> reader;
    std::size_t next = 0;
};

int start_loop(Call& call) {
    const auto corpus = corpus_at(call);
    return call.push_object("corpus", std::make_shared<Loop>(Loop{corpus, corpus->inputs().reader()}));
}

int continue_loop(Call& call) {
    const auto loop = call.object<Loop>(1, "the state", "that of the loop");
    const Corpus& corpus = *loop->corpus;
    if (loop->next == corpus.utterances().size()) return 0;
    const corpus::Utterance& utterance = corpus.utterances()[loop->next++];
    const Matrix features = corpus.features(utterance, *loop->reader, noise_for(utterance));
    const auto [left, right] = corpus.context();
    const Matrix spliced = features.like(features.nrow(), ops::spliced_width(features, left, right));
    ops::splice(spliced, features, left, right);
    call.push(corpus.inputs().keys()[utterance.position]);
    call.push(spliced.rows(0, utterance.frames));
    return 2 + call.push(ops::reshape(corpus.labels(utterance), utterance.frames, 1));
}

/// Empty once it is closed.
using OpenStream = std::optional<corpus::Stream>;

// (corpus, matrix class, buffer's bytes, whether utterances stay whole, seed)
int open_stream(Call& call) {
    const Device device = call.matrix_class(2, "the class").device();
    const Index bytes = call.integer(3, "buffer_bytes");
    corpus::Shuffle shuffle{.keeps_utterances_whole = call.flag(4, "the flag")};
    if (!call.is_absent(5)) shuffle.seed = call.integer(5, "the seed");
    auto stream = std::make_shared<OpenStream>(std::in_place, corpus_at(call), device, bytes, shuffle);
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
    define("corpus", {{"open", open}, {"summary", summary}, {"start_loop", start_loop}, {"each", continue_loop}});
    define("corpus_stream",
           {{"open", open_stream}, {"start", start}, {"lengths", lengths}, {"deal", deal}, {"close", close}});
    define("speakers", {{"open", open_speakers}, {"stats", speaker_stats}});
});

}  // namespace
}  // namespace nerv::bind
