#include "io/files.h"

#include "io/array.h"
#include "io/detect.h"
#include "io/formats.h"
#include "io/kaldi_data.h"
#include "io/kaldi_location.h"
#include "io/kaldi_specifier.h"
#include "io/message.h"
#include "io/paths.h"
#include "ops/copy.h"

namespace nerv::io {
namespace {

std::string name_for(const std::string& path, const char* stream) {
    if (path == "-") return stream;
    return path.empty() ? "\"\"" : path;
}

void require_valid(const ReadOptions& options) {
    if (options.format) format_named(*options.format);
    if (options.decimal && options.decimal != "." && options.decimal != ",") {
        fail("decimal must be \".\" or \",\", not ", quote(*options.decimal));
    }
    if (options.skip.value_or(0) < 0) fail("skip must not be negative");
}

void require_matching_shape(const Entry& entry) {
    const Extents extents = fold(entry.shape());
    if (extents.nrow * extents.ncol != entry.matrix.size()) {
        fail("the shape ", describe(entry.shape()), " does not hold the elements of ", entry.matrix);
    }
}

/// The table that a Kaldi specifier or a folder stands for, if `path` is one.
std::optional<OpenTable> open_by_name(const std::string& path, const ReadOptions& options) {
    if (const std::optional<KaldiSpecifier> specifier = parse_kaldi_specifier(path)) {
        return OpenTable{path, specifier->has_script ? "kaldi-scp" : "kaldi-ark",
                         open_kaldi_table(*specifier, options.allow_commands)};
    }
    if (is_folder(path) && options.format.value_or("kaldi-data-dir") == "kaldi-data-dir") {
        return OpenTable{path, "kaldi-data-dir", open_kaldi_data(path, options.allow_commands)};
    }
    return std::nullopt;
}

// "feats.ark:17[0:9]", as a line of a script file has it.
bool is_place_in_archive(const std::string& path) {
    return path.find(':') != std::string::npos && !is_regular_file(path) && parse_kaldi_location(path).offset;
}

Entry load_from_archive(const std::string& place) {
    Entry entry = KaldiLocationReader(false).read(place);
    entry.info.format = "kaldi-ark";
    return entry;
}

// Kaldi's tables and HTK's lists may be empty, which only their names can tell from a failed download.
const Format& format_to_read(Source& source, const std::string& path, const ReadOptions& options) {
    if (options.format) return format_named(*options.format);
    if (source.at_end() && (path.ends_with(".ark") || path.ends_with(".scp"))) return format_of_extension(path);
    return format_of_content(source);
}

OpenTable open_as(const Format& format, Source source, const std::string& path, const ReadOptions& options) {
    if (format.name == "mlf") fail("it is an HTK label file; read it with nerv.read_mlf");
    if (format.name == "kaldi-data-dir") fail("it is a file, not a folder");
    if (format.open == nullptr) {
        fail("it is ", format.description, ", which holds one matrix; use nerv.load",
             format.name == "text" ? ", or ark: before the path if its first column holds keys" : "");
    }
    if (source.at_end() && (format.name == "npz" || format.name == "safetensors")) fail("the file is empty");
    refuse_foreign(source);
    return {name_for(path, "standard input"), format.name, format.open(std::move(source), path, options)};
}

const Format& format_to_write(const std::string& path, const WriteOptions& options) {
    const Format& format = options.format ? format_named(*options.format) : format_of_extension(path);
    if (format.name == "kaldi-scp") fail("a script file is written only beside an archive, as in ark,scp:a.ark,a.scp");
    if (format.write == nullptr && format.create == nullptr) fail("nerv does not write ", format.description);
    return format;
}

std::unique_ptr<TableWriter> create_table(const std::string& path, const WriteOptions& options) {
    const std::optional<KaldiSpecifier> specifier = parse_kaldi_specifier(path);
    const Format& format = specifier ? format_named(options.format.value_or("ark")) : format_to_write(path, options);
    if (options.metadata && format.name != "safetensors") fail(format.description, " has no place for metadata");
    if (specifier && format.name != "kaldi-ark") fail("a Kaldi specifier cannot name ", format.description);
    if (specifier) return create_kaldi_table(*specifier);
    if (format.create == nullptr) fail("the format ", format.name, " holds one matrix, not a table of them");
    return format.create(create_file(path), options);
}

}  // namespace

std::variant<Entry, OpenTable> read(const std::string& path, const ReadOptions& options) {
    require_valid(options);
    if (!parse_kaldi_specifier(path) && is_place_in_archive(path)) return load_from_archive(path);
    return within(name_for(path, "standard input"), [&]() -> std::variant<Entry, OpenTable> {
        if (std::optional<OpenTable> table = open_by_name(path, options)) return *table;
        Source source = open_unpacked(path);
        const Format& format = format_to_read(source, path, options);
        if (format.read != nullptr) return read_matrix_file(source, options);
        return open_as(format, std::move(source), path, options);
    });
}

Entry load(const std::string& path, const ReadOptions& options) {
    require_valid(options);
    const std::string name = name_for(path, "standard input");
    if (within(name, [&] { return parse_kaldi_specifier(path); })) fail(name, " names a table; use nerv.open");
    if (within(name, [&] { return is_place_in_archive(path); })) return load_from_archive(path);
    return within(name, [&] {
        Source source = open_unpacked(path);
        return read_matrix_file(source, options);
    });
}

OpenTable open(const std::string& path, const ReadOptions& options) {
    require_valid(options);
    return within(name_for(path, "standard input"), [&] {
        if (std::optional<OpenTable> table = open_by_name(path, options)) return *table;
        Source source = open_unpacked(path);
        const Format& format = format_to_read(source, path, options);
        return open_as(format, std::move(source), path, options);
    });
}

std::vector<Transcription> load_mlf(const std::string& path) {
    return within(name_for(path, "standard input"), [&] {
        Source source = open_unpacked(path);
        return read_mlf(source);
    });
}

bool takes_table(const std::string& path, const WriteOptions& options) {
    return within(name_for(path, "standard output"),
                  [&] { return parse_kaldi_specifier(path) || format_to_write(path, options).create != nullptr; });
}

void save(const std::string& path, const Entry& entry, const WriteOptions& options) {
    const bool needs_key = takes_table(path, options);
    within(name_for(path, "standard output"), [&] {
        if (needs_key) fail("this format holds matrices by key; give a table, as in { name = m }");
        require_matching_shape(entry);
        const Format& format = format_to_write(path, options);
        const std::unique_ptr<Sink> sink = create_file(path);
        format.write(*sink, entry);
        sink->commit();
    });
}

void save(const std::string& path, const std::vector<Item>& items, const WriteOptions& options) {
    Writer writer(path, options);
    for (const Item& item : items) writer.check(item);
    for (const Item& item : items) writer.append(item);
    writer.close();
}

Writer::Writer(const std::string& path, const WriteOptions& options)
    : name_(name_for(path, "standard output")), writer_(within(name_, [&] { return create_table(path, options); })) {}

TableWriter& Writer::active() const {
    if (!writer_) fail(name_, closed_ ? " has been closed" : " was not written, because of an earlier error");
    return *writer_;
}

void Writer::check(const Item& item) const {
    const TableWriter& writer = active();
    within(name_, [&] {
        within_key(item.key, [&] {
            if (keys_.contains(item.key)) fail("it has been written already");
            require_matching_shape(item.entry);
            writer.check(item);
        });
    });
}

// Taking the writer out means that a failure destroys it, and the half-written file with it.
void Writer::append(const Item& item) {
    std::unique_ptr<TableWriter> writer = std::move(writer_);
    within(name_, [&] { within_key(item.key, [&] { writer->write(item); }); });
    keys_.insert(item.key);
    writer_ = std::move(writer);
}

void Writer::write(Item item) {
    Matrix& m = item.entry.matrix;
    const bool must_copy = active().keeps_matrices() || !m.device().is_host();
    if (must_copy) m = ops::copy_as(m, kHost, m.type());
    check(item);
    append(item);
}

void Writer::close() {
    if (closed_) return;
    active();
    const std::unique_ptr<TableWriter> writer = std::move(writer_);
    within(name_, [&] { writer->close(); });
    closed_ = true;
}

}  // namespace nerv::io
