#include "io/numpy/npz.h"

#include <zip.h>

#include <deque>

#include "core/library.h"
#include "io/array.h"
#include "io/message.h"
#include "io/numpy/npy.h"

namespace nerv::io {
namespace {

constexpr std::string_view kExtension = ".npy";

// With the OpenSSL that it brings, it would be a fifth of nerv's start.
struct Zip {
    const SharedLibrary library{NERV_LIBZIP};
    NERV_IMPORT(zip_close);
    NERV_IMPORT(zip_discard);
    NERV_IMPORT(zip_error_code_zip);
    NERV_IMPORT(zip_error_fini);
    NERV_IMPORT(zip_error_strerror);
    NERV_IMPORT(zip_error_to_data);
    NERV_IMPORT(zip_fclose);
    NERV_IMPORT(zip_file_add);
    NERV_IMPORT(zip_file_set_dostime);
    NERV_IMPORT(zip_file_strerror);
    NERV_IMPORT(zip_fopen_index);
    NERV_IMPORT(zip_fread);
    NERV_IMPORT(zip_get_num_entries);
    NERV_IMPORT(zip_open_from_source);
    NERV_IMPORT(zip_set_file_compression);
    NERV_IMPORT(zip_source_buffer_create);
    NERV_IMPORT(zip_source_buffer_fragment);
    NERV_IMPORT(zip_source_error);
    NERV_IMPORT(zip_source_free);
    NERV_IMPORT(zip_source_function_create);
    NERV_IMPORT(zip_source_keep);
    NERV_IMPORT(zip_source_open);
    NERV_IMPORT(zip_source_read);
    NERV_IMPORT(zip_source_seek_compute_offset);
    NERV_IMPORT(zip_stat_index);
    NERV_IMPORT(zip_strerror);
};

const Zip& zip() {
    static const Zip loaded;
    return loaded;
}

struct Release {
    void operator()(zip_t* archive) const { zip().zip_discard(archive); }
    void operator()(zip_file_t* member) const { zip().zip_fclose(member); }
    void operator()(zip_source_t* source) const { zip().zip_source_free(source); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

template <class T>
Owned<T> own(T* made) {
    if (made == nullptr) throw std::bad_alloc();
    return Owned<T>(made);
}

/// The archive takes a reference of its own to `source`.
Owned<zip_t> open_zip(const Owned<zip_source_t>& source, int flags) {
    zip_error_t error{};
    Owned<zip_t> archive(zip().zip_open_from_source(source.get(), flags, &error));
    if (archive) {
        zip().zip_source_keep(source.get());
        return archive;
    }
    const std::string reason = zip().zip_error_code_zip(&error) == ZIP_ER_NOZIP ? "it has no directory at its end"
                                                                                : zip().zip_error_strerror(&error);
    zip().zip_error_fini(&error);
    fail("cut short, damaged or not a zip archive: ", reason);
}

zip_int64_t serve(Source& source, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    const Index size = source.size().value_or(0);
    switch (command) {
        case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
        case ZIP_SOURCE_TELL: return source.position();
        case ZIP_SOURCE_READ:
            length = std::min<zip_uint64_t>(length, size - source.position());
            source.read(data, static_cast<Index>(length));
            return static_cast<zip_int64_t>(length);
        case ZIP_SOURCE_SEEK: {
            const Index position = zip().zip_source_seek_compute_offset(source.position(), size, data, length, nullptr);
            if (position < 0) return -1;
            source.seek(position);
            return 0;
        }
        case ZIP_SOURCE_STAT:
            *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE, .size = static_cast<zip_uint64_t>(size)};
            return sizeof(zip_stat_t);
        case ZIP_SOURCE_ERROR: {
            const zip_error_t error{.zip_err = ZIP_ER_EOF};
            return zip().zip_error_to_data(&error, data, length);
        }
        default: return 0;
    }
}

// An exception must not pass through libzip.
zip_int64_t serve_libzip(void* source, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
    try {
        return serve(*static_cast<Source*>(source), data, length, command);
    } catch (const std::exception&) {
        return -1;
    }
}

class MemberChannel final : public Channel {
public:
    MemberChannel(zip_t* archive, Index position, Index size)
        : member_(zip().zip_fopen_index(archive, position, 0)), size_(size) {
        if (!member_) fail("cannot unpack it: ", zip().zip_strerror(archive));
    }

    Index read(Index /*position*/, char* into, Index count) override {
        const Index got = zip().zip_fread(member_.get(), into, std::min(count, kGiB));
        if (got < 0) fail("damaged: ", zip().zip_file_strerror(member_.get()));
        return got;
    }

    std::optional<Index> size() const override { return size_; }

private:
    Owned<zip_file_t> member_;
    Index size_;
};

class NpzFile final : public ListedTable {
public:
    explicit NpzFile(Source source)
        : source_(Source::made_seekable(std::move(source))),
          archive_(open_zip(own(zip().zip_source_function_create(serve_libzip, &source_, nullptr)), ZIP_RDONLY)) {
        const Index count = zip().zip_get_num_entries(archive_.get(), 0);
        for (Index position = 0; position < count; ++position) add_member(position);
        if (members_.empty() && count > 0) fail("not an npz file: this zip archive holds no npy files");
    }

private:
    struct Member {
        std::string key;
        zip_stat_t facts;
    };

    // Folders, and what a Mac adds when it makes an archive, are not arrays.
    void add_member(Index position) {
        zip_stat_t facts{};
        if (zip().zip_stat_index(archive_.get(), position, 0, &facts) != 0)
            fail("damaged: ", zip().zip_strerror(archive_.get()));
        const std::string_view name = facts.name;
        if (name.ends_with("/data.pkl"))
            fail("this is a PyTorch checkpoint, which is a pickle; save it as safetensors");
        if (!name.ends_with(kExtension) || name.starts_with("__MACOSX/")) return;
        members_.push_back({std::string(name.substr(0, name.size() - kExtension.size())), facts});
    }

    Index size() const override { return std::ssize(members_); }
    std::string_view key_at(Index position) const override { return members_[position].key; }

    Index checked_size(const zip_stat_t& facts) const {
        const bool is_stored = facts.comp_method == ZIP_CM_STORE;
        const auto archive_size = static_cast<zip_uint64_t>(source_.size().value_or(0));
        if (facts.comp_size > archive_size || facts.size > facts.comp_size * (is_stored ? 1 : kMaxDeflateRatio)) {
            fail("the directory claims ", facts.size, " bytes for it, more than the archive can hold");
        }
        if (!is_stored && facts.size > kMaxUnpackedBytes)
            fail("it unpacks to more than the limit of ", Bytes{kMaxUnpackedBytes});
        return static_cast<Index>(facts.size);
    }

    Entry read_at(Index position) override {
        const zip_stat_t& facts = members_[position].facts;
        Source member(std::make_unique<MemberChannel>(archive_.get(), facts.index, checked_size(facts)));
        Entry entry = read_npy(member);
        entry.info.format = "npz";
        return entry;
    }

    Source source_;
    Owned<zip_t> archive_;
    std::vector<Member> members_;
};

class NpzWriter final : public TableWriter {
public:
    explicit NpzWriter(std::unique_ptr<Sink> sink)
        : sink_(std::move(sink)),
          image_(own(zip().zip_source_buffer_create(nullptr, 0, 0, nullptr))),
          archive_(open_zip(image_, ZIP_TRUNCATE)) {}

    bool keeps_matrices() const override { return true; }

    void check(const Item& item) const override {
        if (std::ssize(item.key) > kMaxKeyBytes) fail("a key may have at most ", kMaxKeyBytes, " bytes");
    }

    void write(const Item& item) override {
        const Matrix& m = item.entry.matrix;
        Member& member = members_.emplace_back(Member{npy_header(item.entry), packed_on_host(m, npy_type(m.type()))});
        const zip_buffer_fragment_t parts[] = {
            {reinterpret_cast<zip_uint8_t*>(member.header.data()), member.header.size()},
            {static_cast<zip_uint8_t*>(member.values.view().data), bytes_of(member.values).size()},
        };
        Owned<zip_source_t> content = own(zip().zip_source_buffer_fragment(archive_.get(), parts, std::size(parts), 0));
        const std::string name = item.key + std::string(kExtension);
        const Index position = zip().zip_file_add(archive_.get(), name.c_str(), content.get(), ZIP_FL_ENC_UTF_8);
        require(position >= 0);
        std::ignore = content.release();
        // The first day that zip knows, 1 January 1980, so that the same arrays give the same bytes.
        constexpr zip_uint16_t kFirstDay = 1 << 5 | 1;
        require(zip().zip_set_file_compression(archive_.get(), position, ZIP_CM_STORE, 0) == 0);
        require(zip().zip_file_set_dostime(archive_.get(), position, 0, kFirstDay, 0) == 0);
    }

    void close() override {
        // libzip writes nothing for an archive without members.
        constexpr std::string_view kEmptyArchive{"PK\5\6\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", 22};
        members_.empty() ? sink_->write(kEmptyArchive) : write_image();
        sink_->commit();
    }

private:
    struct Member {
        std::string header;
        Matrix values;
    };

    void require(bool succeeded) const {
        if (!succeeded) fail("cannot make the zip archive: ", zip().zip_strerror(archive_.get()));
    }

    void write_image() {
        require(zip().zip_close(archive_.get()) == 0);
        std::ignore = archive_.release();
        std::string slice(kMiB, '\0');
        zip().zip_source_open(image_.get());
        while (const Index got = zip().zip_source_read(image_.get(), slice.data(), slice.size())) {
            if (got < 0)
                fail("cannot make the zip archive: ", zip().zip_error_strerror(zip().zip_source_error(image_.get())));
            sink_->write(std::string_view(slice).substr(0, got));
        }
    }

    std::unique_ptr<Sink> sink_;
    std::deque<Member> members_;
    Owned<zip_source_t> image_;
    Owned<zip_t> archive_;
};

}  // namespace

std::unique_ptr<Table> open_npz(Source source) { return std::make_unique<NpzFile>(std::move(source)); }

std::unique_ptr<TableWriter> create_npz(std::unique_ptr<Sink> sink) {
    return std::make_unique<NpzWriter>(std::move(sink));
}

}  // namespace nerv::io
