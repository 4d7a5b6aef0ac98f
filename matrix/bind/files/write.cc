// nerv.save and nerv.writer.
#include <algorithm>

#include "bind/options.h"
#include "bind/registry.h"
#include "io/message.h"
#include "io/save.h"

namespace nerv::bind {
namespace {

/// Calls `body(key)` with each value of the table on top of the stack pushed in turn.
template <class Body>
void for_each_named(const Call& call, std::string_view name, std::string_view wanted, Body body) {
    if (!call.is(-1, LUA_TTABLE)) call.reject(-1, name, wanted);
    for (lua_pushnil(call.L); lua_next(call.L, -2) != 0; lua_pop(call.L, 1)) {
        body(call.string(-2, text("each key of ", name)));
    }
}

io::WriteOptions write_options(const Call& call, const Options& options) {
    io::WriteOptions result{options.string("format")};
    if (options.push("metadata")) {
        io::Metadata& metadata = result.metadata.emplace();
        for_each_named(call, "metadata", "a table of strings",
                       [&](const std::string& key) { metadata[key] = call.bytes(-1, "metadata " + io::quote(key)); });
        lua_pop(call.L, 1);
    }
    return result;
}

int save_matrix(const Call& call, const std::string& path) {
    const Options options(call, 3, {"format", "shape", "rate", "stored", "kind", "period", "columns"});
    const io::Info info{
        .shape = options.integers("shape"),
        .stored = options.string("stored"),
        .rate = options.integer("rate"),
        .kind = options.string("kind"),
        .period = options.integer("period"),
        .columns = options.strings("columns").value_or(std::vector<std::string>{}),
    };
    io::save(path, io::Entry{call.matrix(2, "the value"), info}, write_options(call, options));
    return 0;
}

int save_table(const Call& call, const std::string& path) {
    if (call.is_absent(2)) call.reject(2, "the value", "a matrix, or a table of matrices by name");
    std::vector<io::Item> items;
    lua_pushvalue(call.L, 2);
    for_each_named(call, "the value", "a matrix, or a table of matrices by name", [&](const std::string& key) {
        items.push_back({key, {call.matrix(-1, "the value of " + io::quote(key))}});
    });
    std::ranges::sort(items, {}, &io::Item::key);
    io::save(path, items, write_options(call, Options(call, 3, {"format", "metadata"})));
    return 0;
}

int save(Call& call) {
    const std::string path = call.string(1, "the path");
    call.require_at_most(3);
    return call.find_matrix(2) != nullptr ? save_matrix(call, path) : save_table(call, path);
}

// Its name, and whether it holds matrices by key.
int format_to_write(Call& call) {
    const std::string path = call.string(1, "the path");
    const io::WriteOptions options = write_options(call, Options(call, 2, {"format"}));
    const io::Format& format = io::format_to_write(path, options);
    call.push(format.name);
    return 1 + call.push(format.create != nullptr);
}

int writer(Call& call) {
    const std::string path = call.string(1, "the path");
    call.require_at_most(2);
    const io::WriteOptions options = write_options(call, Options(call, 2, {"format", "metadata"}));
    return call.push_object("file_writer", std::make_shared<io::Writer>(path, options));
}

std::shared_ptr<io::Writer> receiver(const Call& call) {
    return call.object<io::Writer>(1, "the receiver (call methods with a colon)", "a writer from nerv.writer");
}

int write(Call& call) {
    const auto destination = receiver(call);
    call.require_at_most(4);
    const std::string key = call.string(2, "the key");
    const Matrix& m = call.matrix(3, "the value");
    destination->write({key, {m, {.shape = Options(call, 4, {"shape"}).integers("shape")}}});
    return 0;
}

int open_list(Call& call) {
    receiver(call)->open_list(call.string(2, "the path"));
    return 0;
}

int write_to_list(Call& call) {
    receiver(call)->write_to_list(call.bytes(2, "the lines"));
    return 0;
}

int close(Call& call) {
    receiver(call)->close();
    return 0;
}

const Bindings kRegistered([] {
    define("files", {{"save", save}, {"format_to_write", format_to_write}, {"writer", writer}});
    define("list_writer", {{"open", open_list}, {"write", write_to_list}});
    define("file_writer", {{"write", write}, {"close", close}});
});

}  // namespace
}  // namespace nerv::bind
