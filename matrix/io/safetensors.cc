#include "io/safetensors.h"

#include "io/array.h"
#include "io/json.h"
#include "io/message.h"

namespace nerv::io {
namespace {

constexpr const char* kMetadataKey = "__metadata__";

struct Dtype {
    std::string_view name;
    Encoding encoding;
};

constexpr Dtype kDtypes[] = {
    {"BOOL", {Type::Bool}},      {"U8", {Type::Byte}},    {"I8", {Type::Char}},         {"I16", {Type::Short}},
    {"I32", {Type::Int}},        {"I64", {Type::Long}},   {"F16", {Type::Half}},        {"BF16", {Type::BFloat16}},
    {"F32", {Type::Float}},      {"F64", {Type::Double}}, {"U16", {Type::Short, true}}, {"U32", {Type::Int, true}},
    {"U64", {Type::Long, true}},
};

std::optional<Encoding> encoding_named(std::string_view name) {
    const Dtype* found = std::ranges::find(kDtypes, name, &Dtype::name);
    return found == std::end(kDtypes) ? std::nullopt : std::optional(found->encoding);
}

std::string_view dtype_of(Type type) {
    return std::ranges::find(kDtypes, type, [](const Dtype& dtype) { return dtype.encoding.type; })->name;
}

struct Tensor {
    std::string key;
    std::string dtype;
    Shape shape;
    Index first;
    Index stop;
};

std::vector<Index> sizes_in(const Json& description, const char* field) {
    const auto list = description.find(field);
    if (list == description.end() || !list->is_array()) fail("the header gives no list as its ", field);
    std::vector<Index> sizes;
    for (const Json& size : *list) {
        if (!size.is_number_unsigned() || size.get<Index>() < 0) fail("its ", field, " must hold whole numbers");
        sizes.push_back(size.get<Index>());
    }
    return sizes;
}

Tensor parse_tensor(const std::string& key, const Json& description) {
    const auto dtype = description.find("dtype");
    if (dtype == description.end() || !dtype->is_string()) fail("the header gives it no dtype");
    const std::vector<Index> offsets = sizes_in(description, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) fail("its data_offsets must be a start and a later end");
    Tensor tensor{key, dtype->get<std::string>(), sizes_in(description, "shape"), offsets[0], offsets[1]};
    const Extents extents = fold(tensor.shape);
    // A dtype that we lack is refused only when it is asked for, so that the other tensors stay readable.
    if (const auto encoding = encoding_named(tensor.dtype)) {
        const Index needed = extents.nrow * extents.ncol * size_of(encoding->type);
        if (needed != tensor.stop - tensor.first) {
            fail("the shape ", describe(tensor.shape), " in ", tensor.dtype, " needs ", needed, " bytes, but it has ",
                 tensor.stop - tensor.first);
        }
    }
    return tensor;
}

Metadata parse_metadata(const Json& object) {
    if (object.is_null()) return {};
    if (!object.is_object() || !std::ranges::all_of(object, &Json::is_string)) {
        fail("the metadata must map names to strings");
    }
    return object.get<Metadata>();
}

class SafetensorsFile final : public ListedTable {
public:
    explicit SafetensorsFile(Source source) : source_(Source::made_seekable(std::move(source))) {
        const Json header = read_header();
        data_start_ = source_.position();
        for (const auto& item : header.items()) {
            if (item.key() == kMetadataKey) {
                metadata_ = parse_metadata(item.value());
            } else {
                tensors_.push_back(within_key(item.key(), [&] { return parse_tensor(item.key(), item.value()); }));
            }
        }
        std::ranges::sort(tensors_, {}, [](const Tensor& t) { return std::tie(t.first, t.stop, t.key); });
        require_tensors_to_fill_file();
    }

    Metadata metadata() const override { return metadata_; }

private:
    Json read_header() {
        const auto length = source_.read_number<std::uint64_t>();
        if (source_.peek(1) != "{" && !source_.at_end()) fail("not a safetensors file: it has no JSON header");
        if (length > kMaxSafetensorsHeaderBytes) {
            fail("the header claims ", length, " bytes; the limit is ", Bytes{kMaxSafetensorsHeaderBytes});
        }
        const std::string_view header = source_.take(static_cast<Index>(length));
        return within("the header", [&] { return parse_json(header); });
    }

    void require_tensors_to_fill_file() {
        Index filled = 0;
        for (const Tensor& tensor : tensors_) {
            within_key(tensor.key, [&] {
                if (tensor.first != filled) fail("its data starts at ", tensor.first, ", where ", filled, " is due");
                source_.require(tensor.stop);
            });
            filled = tensor.stop;
        }
        const Index extra = source_.size().value_or(data_start_ + filled) - data_start_ - filled;
        if (extra > 0) fail(extra, " bytes follow the last tensor");
    }

    Index size() const override { return std::ssize(tensors_); }
    std::string_view key_at(Index position) const override { return tensors_[position].key; }

    Entry read_at(Index position) override {
        const Tensor& tensor = tensors_[position];
        const auto encoding = encoding_named(tensor.dtype);
        if (!encoding) fail("nerv has no element type for the dtype ", quote(tensor.dtype));
        source_.seek(data_start_ + tensor.first);
        return {read_array(source_, *encoding, fold(tensor.shape)),
                {.format = "safetensors", .shape = tensor.shape, .stored = tensor.dtype}};
    }

    Source source_;
    Index data_start_ = 0;
    std::vector<Tensor> tensors_;
    Metadata metadata_;
};

class SafetensorsWriter final : public TableWriter {
public:
    SafetensorsWriter(std::unique_ptr<Sink> sink, const Metadata& metadata) : sink_(std::move(sink)) {
        if (!metadata.empty()) header_[kMetadataKey] = metadata;
        within("the metadata", [&] { print_json(header_); });
    }

    bool keeps_matrices() const override { return true; }

    void check(const Item& item) const override {
        if (item.key == kMetadataKey) fail("safetensors keeps that name for itself");
        print_json(item.key);
    }

    void write(const Item& item) override { items_.push_back(item); }

    void close() override {
        // Wide types go first, which leaves every tensor aligned.
        std::ranges::sort(items_, {}, [](const Item& item) {
            return std::pair(-size_of(item.entry.matrix.type()), std::string_view(item.key));
        });
        write_header();
        for (const auto& [key, entry] : items_) write_array(*sink_, entry.matrix, entry.matrix.type());
        sink_->commit();
    }

private:
    void write_header() {
        Index first = 0;
        for (const auto& [key, entry] : items_) {
            const Type type = entry.matrix.type();
            const Index stop = first + entry.matrix.size() * size_of(type);
            header_[key] = {{"dtype", dtype_of(type)}, {"shape", entry.shape()}, {"data_offsets", {first, stop}}};
            first = stop;
        }
        std::string json = print_json(header_);
        json.resize(round_up(std::ssize(json), sizeof(double)), ' ');
        if (std::ssize(json) > kMaxSafetensorsHeaderBytes) {
            fail("the header would be larger than the limit of ", Bytes{kMaxSafetensorsHeaderBytes});
        }
        sink_->write(pack<std::uint64_t>(json.size()));
        sink_->write(json);
    }

    std::unique_ptr<Sink> sink_;
    Json header_ = Json::object();
    std::vector<Item> items_;
};

}  // namespace

std::unique_ptr<Table> open_safetensors(Source source) { return std::make_unique<SafetensorsFile>(std::move(source)); }

std::unique_ptr<TableWriter> create_safetensors(std::unique_ptr<Sink> sink, const Metadata& metadata) {
    return std::make_unique<SafetensorsWriter>(std::move(sink), metadata);
}

}  // namespace nerv::io
