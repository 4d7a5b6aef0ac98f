// The native half of nerv.tokenizer.
#include "tokens/tokenizer.h"

#include "bind/registry.h"
#include "corpus/corpus.h"
#include "io/message.h"
#include "io/stream/paths.h"

namespace nerv::bind {
namespace {

using tokens::Tokenizer;

std::shared_ptr<Tokenizer> tokenizer_at(const Call& call) {
    return call.object<Tokenizer>(1, "the tokenizer", "a tokenizer");
}

int push_tokenizer(const Call& call, const tokens::TokenizerPtr& tokenizer) {
    call.push_object("tokenizer", std::const_pointer_cast<Tokenizer>(tokenizer));
    return 1 + call.push(tokenizer->kind()) + call.push(tokenizer->size());
}

// (path, kind)
int load(Call& call) {
    const std::string path = call.string(1, "the path");
    const auto kind = call.is_absent(2) ? std::nullopt : std::optional(call.bytes(2, "the kind"));
    const auto read = [&] { return tokens::read_tokenizer(io::open_unpacked(path).rest(), kind); };
    return push_tokenizer(call, io::within(io::input_name(path), read));
}

// (a file's content, kind)
int parse(Call& call) {
    return push_tokenizer(call,
                          tokens::read_tokenizer(std::string(call.bytes(1, "the file")), call.bytes(2, "the kind")));
}

// (kind, a list of texts or the path of a corpus, size)
int train(Call& call) {
    const std::string kind = call.string(1, "kind");
    const auto size = call.is_absent(3) ? std::nullopt : std::optional(call.integer(3, "size"));
    if (call.is(2, LUA_TSTRING)) {
        const corpus::Inputs inputs(io::open(call.string(2, "texts")), [] {});
        return push_tokenizer(call, tokens::train_tokenizer(corpus::transcripts_of(inputs), kind, size));
    }
    const auto listed = [&](const auto& take) {
        for (int k = 1, count = call.list_length(2, "texts"); k <= count; ++k) {
            lua_rawgeti(call.L, 2, k);
            io::within_place([k] { return text("text ", k); }, [&] { take(call.bytes(-1, "it")); });
            lua_pop(call.L, 1);
        }
    };
    return push_tokenizer(call, tokens::train_tokenizer(listed, kind, size));
}

// (corpus)
int of_corpus(Call& call) {
    const auto& tokenizer = call.object<corpus::Corpus>(1, "the corpus", "a corpus")->tokenizer();
    return tokenizer ? push_tokenizer(call, tokenizer) : 0;
}

int encode(Call& call) {
    const auto tokenizer = tokenizer_at(call);
    const auto [labels, unknown] = tokenizer->encode(call.bytes(2, "the text"));
    if (unknown && !tokenizer->has_unknown_token()) fail("the tokenizer cannot spell ", io::quote(*unknown));
    lua_createtable(call.L, static_cast<int>(labels.size()), 0);
    for (int k = 0; k < std::ssize(labels); ++k) {
        call.push(Index{labels[k]});
        lua_rawseti(call.L, -2, k + 1);
    }
    return 1;
}

tokens::Label label_at(const Call& call, int at, const Tokenizer& tokenizer) {
    const Index label = call.integer(at, "a label");
    if (label < 0 || label >= tokenizer.size()) call.reject(at, "a label", text("from 0 to ", tokenizer.size() - 1));
    return static_cast<tokens::Label>(label);
}

int decode(Call& call) {
    const auto tokenizer = tokenizer_at(call);
    std::vector<tokens::Label> labels(call.list_length(2, "the labels"));
    for (int k = 0; k < std::ssize(labels); ++k) {
        lua_rawgeti(call.L, 2, k + 1);
        labels[k] = label_at(call, -1, *tokenizer);
        lua_pop(call.L, 1);
    }
    return call.push(tokenizer->decode(labels));
}

int token(Call& call) {
    const auto tokenizer = tokenizer_at(call);
    return call.push(tokenizer->token(label_at(call, 2, *tokenizer)));
}

int file(Call& call) { return call.push(tokenizer_at(call)->file()); }

const Bindings kRegistered([] {
    define("tokenizer", {{"load", load},
                         {"parse", parse},
                         {"train", train},
                         {"of_corpus", of_corpus},
                         {"encode", encode},
                         {"decode", decode},
                         {"token", token},
                         {"file", file}});
});

}  // namespace
}  // namespace nerv::bind
