// The native half of nerv.ngram, nerv.ctc.decoder and nerv.ctc.align. Lua has checked the options.
#include <ranges>

#include "bind/options.h"
#include "bind/registry.h"
#include "decode/align.h"
#include "decode/search.h"
#include "io/detect.h"
#include "io/stream/paths.h"
#include "io/text/words.h"
#include "ops/copy.h"

namespace nerv::bind {
namespace {

using decode::Decoder;
using decode::Hypothesis;
using decode::NGram;
using tokens::Tokenizer;

struct Stream {
    std::shared_ptr<const Decoder> decoder;
    decode::Search search;
};

template <class List, class Push>
int push_each(const Call& call, const List& list, Push push) {
    lua_createtable(call.L, static_cast<int>(list.size()), 0);
    int at = 0;
    for (const auto& entry : list) {
        push(call, entry);
        lua_rawseti(call.L, -2, ++at);
    }
    return 1;
}

void push_index(const Call& call, Index value) { call.push(value); }

std::shared_ptr<NGram> ngram_at(const Call& call, int at) { return call.object<NGram>(at, "lm", "a language model"); }

int load_ngram(Call& call) {
    const std::string path = call.string(1, "the path");
    const decode::NGramPtr lm = io::within(io::input_name(path), [&] { return decode::load_ngram(path); });
    call.push_object("ngram", std::const_pointer_cast<NGram>(lm));
    return 1 + push_each(call, lm->counts(), push_index);
}

int score(Call& call) { return call.push(ngram_at(call, 1)->score(call.bytes(2, "the sentence"))); }

int has(Call& call) {
    return call.push(ngram_at(call, 1)->vocabulary().find(call.bytes(2, "the word")) != decode::kNoWord);
}

int save(Call& call) {
    const auto lm = ngram_at(call, 1);
    const std::string path = call.string(2, "the path");
    io::within(io::output_name(path), [&] {
        const std::unique_ptr<io::Sink> file = io::create_file(path);
        lm->save(*file);
        file->commit();
    });
    return 0;
}

/// From a path, or a list of lines.
decode::Lexicon lexicon_at(const Call& call, int at, const Tokenizer& tokenizer) {
    std::string lines;
    const bool is_path = call.is(at, LUA_TSTRING);
    for (int k = 1, count = is_path ? 0 : call.list_length(at, "lexicon"); k <= count; ++k) {
        lua_rawgeti(call.L, at, k);
        lines.append(call.bytes(-1, text("entry ", k, " of lexicon"))) += '\n';
        lua_pop(call.L, 1);
    }
    const std::string path = is_path ? call.string(at, "lexicon") : "";
    return io::within(is_path ? io::input_name(path) : "the lexicon", [&] {
        if (!is_path) return decode::read_lexicon(lines, tokenizer);
        io::Source source = io::open_unpacked(path);
        io::refuse_foreign(source);
        return decode::read_lexicon(io::read_text(source), tokenizer);
    });
}

// (tokenizer, lexicon). It gives the labels of each word's first entry.
int spellings(Call& call) {
    const decode::Lexicon lexicon = lexicon_at(call, 2, *call.object<Tokenizer>(1, "tokenizer", "a tokenizer"));
    lua_newtable(call.L);
    for (const auto& [word, labels] : std::views::reverse(lexicon.entries)) {
        call.push(word);
        push_each(call, labels, push_index);
        lua_rawset(call.L, -3);
    }
    return 1;
}

// (tokenizer, lm, lexicon, options)
int make_decoder(Call& call) {
    const Options given(call, 4,
                        {"hotwords", "lm_weight", "word_bonus", "hotword_bonus", "unknown_rate", "blank", "beam",
                         "beam_threshold", "nbest", "greedy"});
    decode::WordSettings words{.tokenizer = call.object<Tokenizer>(1, "tokenizer", "a tokenizer"),
                               .lm = call.is_absent(2) ? nullptr : ngram_at(call, 2),
                               .hotwords = given.strings("hotwords").value_or(std::vector<std::string>()),
                               .lm_weight = given.number("lm_weight").value_or(0),
                               .word_bonus = given.number("word_bonus").value_or(0),
                               .hotword_bonus = given.number("hotword_bonus").value_or(0),
                               .unknown_rate = given.number("unknown_rate").value_or(0)};
    const Index blank = given.integer("blank").value_or(0);
    if (blank < 0 || blank > words.tokenizer->size()) {
        fail("the blank is ", blank, ", but the tokenizer has ", words.tokenizer->size(), " labels");
    }
    if (!call.is_absent(3)) words.lexicon = lexicon_at(call, 3, *words.tokenizer);
    Decoder decoder{decode::WordModel(std::move(words)),
                    static_cast<decode::Label>(blank),
                    std::max<Index>(given.integer("beam").value_or(1), 1),
                    given.number("beam_threshold").value_or(HUGE_VAL),
                    std::max<Index>(given.integer("nbest").value_or(1), 1),
                    given.flag("greedy").value_or(false)};
    return call.push_object("decoder", std::make_shared<Decoder>(std::move(decoder)));
}

Matrix on_host(const Matrix& scores) {
    if (!is_floating(scores.type())) fail("the scores must be a matrix of a floating type, not ", scores);
    return ops::brought_to(scores, kHost, scores.type());
}

Matrix scores_for(const Decoder& decoder, const Matrix& scores) {
    if (scores.ncol() != decoder.classes()) {
        const bool may_lack_blank = scores.ncol() == decoder.words.labels() + 1;
        fail("the tokenizer has ", decoder.words.labels(), " labels",
             decoder.classes() > decoder.words.labels() ? " besides the blank" : "", ", but the scores are ", scores,
             may_lack_blank ? text("; if the last column is the blank, give blank = ", decoder.words.labels()) : "");
    }
    return on_host(scores);
}

void push_word(const Call& call, const Hypothesis::Word& word) {
    lua_createtable(call.L, 0, 4);
    call.set_field("word", word.text);
    call.set_field("start", word.start);
    call.set_field("stop", word.stop);
    call.set_field("confidence", word.confidence);
}

int push_hypothesis(const Call& call, const Hypothesis& hypothesis) {
    lua_createtable(call.L, 0, 4);
    call.set_field("text", hypothesis.text);
    call.set_field("score", hypothesis.score);
    call.set_field("acoustic_score", hypothesis.acoustic_score);
    push_each(call, hypothesis.words, push_word);
    lua_setfield(call.L, -2, "words");
    return 1;
}

int push_hypotheses(const Call& call, const std::vector<Hypothesis>& all) {
    return push_each(call, all, push_hypothesis);
}

// (decoder, a list of scores)
int decode_list(Call& call) {
    const auto decoder = call.object<Decoder>(1, "the decoder", "a decoder");
    std::vector<Matrix> all = call.matrices(2, "the scores");
    std::vector<View> views;
    for (Matrix& scores : all) {
        scores = io::within(text("utterance ", views.size() + 1), [&] { return scores_for(*decoder, scores); });
        views.push_back(scores.view());
    }
    return push_each(call, decode::decode_all(*decoder, views), push_hypotheses);
}

int start(Call& call) {
    const auto decoder = call.object<Decoder>(1, "the decoder", "a decoder");
    return call.push_object("decoder", std::make_shared<Stream>(Stream{decoder, decode::Search(*decoder)}));
}

std::shared_ptr<Stream> stream_at(const Call& call) {
    return call.object<Stream>(1, "the stream", "a decoder's stream");
}

int feed(Call& call) {
    const auto stream = stream_at(call);
    const Matrix scores = scores_for(*stream->decoder, call.matrix(2, "the scores"));
    stream->search.feed(scores.view());
    return 0;
}

int best(Call& call) {
    const std::optional<Hypothesis> found = stream_at(call)->search.best();
    return found ? push_hypothesis(call, *found) : 0;
}

int finish(Call& call) { return push_hypotheses(call, stream_at(call)->search.finish()); }

// (a list of scores, a row of labels, blank). It gives a column of states, or nothing.
int align(Call& call) {
    std::vector<Matrix> parts = call.matrices(1, "the scores");
    const Matrix given = ops::copy_as(call.matrix(2, "the labels"), kHost, Type::Int);
    const std::span<const std::int32_t> labels(given.view().row<std::int32_t>(0), given.size());
    const Index blank = call.integer(3, "the blank");
    std::vector<View> views;
    for (Matrix& part : parts) {
        const auto is_class = [&](Index label) { return label >= 0 && label < part.ncol(); };
        if (!is_class(blank) || !std::ranges::all_of(labels, is_class)) fail("a label is not a column of ", part);
        part = on_host(part);
        views.push_back(part.view());
    }
    const auto path = decode::align(views, labels, static_cast<std::int32_t>(blank));
    if (!path) return 0;
    const Matrix states = Matrix::packed(kHost, Type::Int, std::ssize(*path), 1);
    std::ranges::copy(*path, states.view().row<std::int32_t>(0));
    return call.push(states);
}

const Bindings kRegistered([] {
    define("ngram", {{"load", load_ngram}, {"score", score}, {"has", has}, {"save", save}});
    define("decoder", {{"new", make_decoder},
                       {"decode", decode_list},
                       {"start", start},
                       {"feed", feed},
                       {"best", best},
                       {"finish", finish},
                       {"spellings", spellings},
                       {"align", align}});
});

}  // namespace
}  // namespace nerv::bind
