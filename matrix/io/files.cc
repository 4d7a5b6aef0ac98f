#include "io/files.h"

#include "io/atomic_file.h"
#include "io/audio.h"
#include "io/message.h"
#include "io/safetensors.h"
#include "ops/copy.h"

namespace nerv::io {

Entry load(const std::string& path, const ReadOptions& /*options*/) {
    return within(path, [&] { return decode_audio(Source::of_file(path).rest()); });
}

OpenTable open(const std::string& path, const ReadOptions& /*options*/) {
    return {path, "safetensors", within(path, [&] { return open_safetensors(Source::of_file(path)); })};
}

void save(const std::string& path, const Entry& entry, const WriteOptions& /*options*/) {
    within(path, [&] {
        AtomicFile file(path);
        write_wav(file, entry);
        file.commit();
    });
}

void save(const std::string& path, const std::vector<Item>& items, const WriteOptions& options) {
    within(path, [&] {
        const auto writer =
            create_safetensors(std::make_unique<AtomicFile>(path), options.metadata.value_or(Metadata{}));
        for (const Item& item : items) {
            within_key(item.key, [&] { writer->check(item); });
            writer->write(item);
        }
        writer->close();
    });
}

}  // namespace nerv::io
