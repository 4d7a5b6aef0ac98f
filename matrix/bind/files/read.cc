// nerv.load, nerv.open and the tables that it gives.
#include "bind/files/mlf.h"
#include "bind/options.h"
#include "bind/registry.h"
#include "io/load.h"
#include "io/message.h"

namespace nerv::bind {
namespace {

/// One `for` loop over a table.
struct Pass {
    std::shared_ptr<io::OpenTable> file;
    io::Cursor next;
};

io::ReadOptions read_options(const Call& call) {
    call.require_at_most(2);
    const Options options(call, 2, {"format", "allow_commands", "decimal", "skip", "permissive"});
    return {options.string("format"), options.flag("allow_commands").value_or(false), options.string("decimal"),
            options.integer("skip"), options.flag("permissive").value_or(false)};
}

template <class T>
int push_list(const Call& call, const std::vector<T>& values) {
    lua_createtable(call.L, static_cast<int>(values.size()), 0);
    int position = 0;
    for (const T& value : values) {
        call.push(value);
        lua_rawseti(call.L, -2, ++position);
    }
    return 1;
}

int push_entry(const Call& call, const io::Entry& entry) {
    const io::Info& info = entry.info;
    const auto set_if_known = [&](const char* key, const auto& value) {
        if (value) call.set_field(key, *value);
    };
    call.push(entry.matrix);
    lua_createtable(call.L, 0, 4);
    call.set_field("format", info.format);
    push_list(call, entry.shape());
    lua_setfield(call.L, -2, "shape");
    set_if_known("stored", info.stored);
    set_if_known("rate", info.rate);
    set_if_known("kind", info.kind);
    set_if_known("period", info.period);
    set_if_known("name", info.name);
    set_if_known("speaker", info.speaker);
    set_if_known("text", info.text);
    if (!info.columns.empty()) {
        push_list(call, info.columns);
        lua_setfield(call.L, -2, "columns");
    }
    return 2;
}

int push_table(const Call& call, io::OpenTable file) {
    return call.push_object("file_table", std::make_shared<io::OpenTable>(std::move(file)));
}

int load(Call& call) {
    const std::string path = call.string(1, "the path");
    return push_entry(call, io::load(path, read_options(call)));
}

int open(Call& call) {
    const std::string path = call.string(1, "the path");
    return push_table(call, io::open(path, read_options(call)));
}

// For commands that take any file, even standard input, which cannot be tried twice. It gives a matrix and its info,
// or else the content and its format.
int read(Call& call) {
    const std::string path = call.string(1, "the path");
    const auto content = io::read(path, read_options(call));
    if (const auto* entry = std::get_if<io::Entry>(&content)) return push_entry(call, *entry);
    if (const auto* mlf = std::get_if<std::shared_ptr<io::Mlf>>(&content)) {
        push_transcriptions(call, **mlf);
        return 1 + call.push("mlf");
    }
    const auto& file = std::get<io::OpenTable>(content);
    push_table(call, file);
    return 1 + call.push(file.format);
}

int read_lines(Call& call) { return push_list(call, io::load_lines(call.string(1, "the path"))); }

std::shared_ptr<io::OpenTable> receiver(const Call& call) {
    return call.object<io::OpenTable>(1, "the receiver (call methods with a colon)", "a table from nerv.open");
}

template <class Body>
auto with_table(const io::OpenTable& file, Body body) {
    // A copy, since a finalizer that runs during the read might close the table.
    const std::shared_ptr<io::Table> table = file.table;
    if (!table) fail(file.name, " has been closed");
    return io::within(file.name, [&] { return body(*table); });
}

int get(Call& call) {
    const auto file = receiver(call);
    const std::string_view key = call.bytes(2, "the key");
    return push_entry(call, with_table(*file, [&](io::Table& table) { return table.get(key); }));
}

int annotation(Call& call) {
    const auto file = receiver(call);
    const std::string_view key = call.bytes(2, "the key");
    const auto [words, speaker, seconds] = with_table(*file, [&](io::Table& table) {
        auto* listed = dynamic_cast<io::ListedTable*>(&table);
        if (listed == nullptr && !table.has(key)) fail("there is no key ", io::quote(key));
        if (listed == nullptr) return io::Annotation{};
        const Index position = listed->position_of(key);
        return io::within_key(key, [&] { return listed->annotation_at(position); });
    });
    lua_newtable(call.L);
    if (words) call.set_field("text", *words);
    if (speaker) call.set_field("speaker", *speaker);
    if (seconds) call.set_field("duration", *seconds);
    return 1;
}

int has(Call& call) {
    const auto file = receiver(call);
    const std::string_view key = call.bytes(2, "the key");
    return call.push(with_table(*file, [&](io::Table& table) { return table.has(key); }));
}

int keys(Call& call) { return push_list(call, with_table(*receiver(call), std::mem_fn(&io::Table::keys))); }

int metadata(Call& call) {
    const io::Metadata all = with_table(*receiver(call), std::mem_fn(&io::Table::metadata));
    lua_newtable(call.L);
    for (const auto& [name, value] : all) {
        call.push(name);
        call.push(value);
        lua_rawset(call.L, -3);
    }
    return 1;
}

int close(Call& call) {
    receiver(call)->table.reset();
    return 0;
}

int describe(Call& call) {
    const auto file = receiver(call);
    return call.push(text(file->name, " (", file->format, ")"));
}

int start_pass(Call& call) {
    const auto file = receiver(call);
    return call.push_object("pass",
                            std::make_shared<Pass>(Pass{file, with_table(*file, std::mem_fn(&io::Table::each))}));
}

// For an entry that is skipped it gives false and the reason.
int continue_pass(Call& call) {
    const auto pass = call.object<Pass>(1, "the state", "that of the loop");
    std::optional<io::Item> item;
    try {
        if (pass->next) item = with_table(*pass->file, [&](io::Table&) { return pass->next(); });
    } catch (const Error& error) {
        const io::OpenTable& file = *pass->file;
        if (!file.table || (!file.is_permissive && dynamic_cast<const io::Unusable*>(&error) == nullptr)) throw;
        // In an archive, nothing tells where the entry after a damaged one starts.
        const bool ends = dynamic_cast<const io::ListedTable*>(file.table.get()) == nullptr;
        if (ends) pass->next = nullptr;
        call.push(false);
        return 1 + call.push(text(error.what(), ends ? "; it and all after it are skipped" : "; it is skipped"));
    }
    if (!item) {
        lua_pushnil(call.L);
        return 1;
    }
    call.push(item->key);
    return 1 + push_entry(call, item->entry);
}

const Bindings kRegistered([] {
    define("files", {{"load", load}, {"open", open}, {"read", read}, {"read_lines", read_lines}, {"each", start_pass}});
    define("pass", {{"each", continue_pass}});
    define("file_table", {{"get", get},
                          {"has", has},
                          {"annotation", annotation},
                          {"keys", keys},
                          {"metadata", metadata},
                          {"close", close},
                          {"__tostring", describe}});
});

}  // namespace
}  // namespace nerv::bind
