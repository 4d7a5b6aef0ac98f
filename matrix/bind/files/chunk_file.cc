// Chunk files, and the handles that an object's `read` and `write` pass to `Class.load` and `m:save`.
#include "io/chunk/file.h"

#include "bind/registry.h"
#include "io/chunk/matrix.h"
#include "io/message.h"
#include "ops/copy.h"

namespace nerv::bind {
namespace {

using io::ChunkReader;
using io::ChunkWriter;

struct ReadHandle {
    std::shared_ptr<ChunkReader> file;
    Index number;
    Index position;
    Index stop;
};

struct WriteHandle {
    io::ChunkText text;
    bool written = false;
};

constexpr const char* kObjects = "chunk_objects";

std::shared_ptr<ChunkReader> reader(const Call& call) { return call.object<ChunkReader>(1, "the file", "a reader"); }
std::shared_ptr<ChunkWriter> writer(const Call& call) { return call.object<ChunkWriter>(1, "the file", "a writer"); }

std::shared_ptr<ReadHandle> read_handle(const Call& call, int at) {
    return call.object<ReadHandle>(at, "the handle", "the one that a ChunkFile gave to read");
}

std::shared_ptr<WriteHandle> write_handle(const Call& call, int at) {
    auto handle = call.object<WriteHandle>(at, "the handle", "the one that a ChunkFile gave to write");
    if (handle->written) fail("the handle's chunk has already been written");
    return handle;
}

// Returns the file, and each chunk's line of metadata.
int open(Call& call) {
    const auto file = std::make_shared<ChunkReader>(call.string(1, "the path"));
    call.push_object(kObjects, file);
    lua_newtable(call.L);
    int number = 0;
    for (const ChunkReader::Chunk& chunk : file->chunks()) {
        call.push(chunk.metadata);
        lua_rawseti(call.L, -2, ++number);
    }
    return 2;
}

int begin_reading(Call& call) {
    const auto file = reader(call);
    const Index number = call.integer(2, "the chunk");
    const ChunkReader::Chunk& chunk = file->chunks().at(number - 1);
    return call.push_object(kObjects, std::make_shared<ReadHandle>(ReadHandle{file, number, chunk.first, chunk.stop}));
}

int load(Call& call) {
    const MatrixClass kind = call.matrix_class(1, "the class");
    const auto handle = read_handle(call, 2);
    const Device device = kind.device();
    const Matrix m =
        io::within_place([&] { return handle->file->place(handle->number); },
                         [&] { return handle->file->read_matrix(kind.type, handle->position, handle->stop); });
    return call.push(ops::brought_to(m, device, kind.type));
}

int bytes_left(Call& call) {
    const auto handle = read_handle(call, 1);
    return call.push(handle->stop - handle->position);
}

int place(Call& call) {
    const auto file = reader(call);
    return call.push(file->place(call.integer(2, "the chunk")));
}

int save(Call& call) {
    const Matrix& m = call.self();
    io::write_chunk_matrix(write_handle(call, 2)->text, ops::brought_to(m, kHost, m.type()));
    return call.push_self();
}

int write(Call& call) {
    const auto file = writer(call);
    const auto handle = write_handle(call, 3);
    handle->written = true;
    file->write(call.bytes(2, "the metadata"), handle->text);
    return 0;
}

const Bindings kRegistered([] {
    define(kObjects, {{"__tostring", [](Call& call) { return call.push("a chunk file's handle"); }}});
    define("matrix", {{"save", save}});
    define("chunk_reader", {{"open", open},
                            {"begin_chunk", begin_reading},
                            {"load", load},
                            {"bytes_left", bytes_left},
                            {"place", place},
                            {"close", [](Call& call) { return reader(call)->close(), 0; }}});
    define("chunk_writer",
           {{"open",
             [](Call& call) {
                 return call.push_object(kObjects, std::make_shared<ChunkWriter>(call.string(1, "the path")));
             }},
            {"begin_chunk", [](Call& call) { return call.push_object(kObjects, std::make_shared<WriteHandle>()); }},
            {"write", write},
            {"close", [](Call& call) { return writer(call)->close(), 0; }},
            {"discard", [](Call& call) { return writer(call)->discard(), 0; }}});
});

}  // namespace
}  // namespace nerv::bind
