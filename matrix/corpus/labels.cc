#include "corpus/labels.h"

#include <cmath>

#include "io/array.h"
#include "io/words.h"

namespace nerv::corpus {
namespace {

// The trainer holds labels as Floats, which are exact up to here.
constexpr Index kMaxClasses = Index{1} << 24;
// Over a week at 100 frames a second: a later time is damage.
constexpr Index kMaxFrames = Index{1} << 26;

Matrix checked_alignment(const Matrix& stored) {
    if (stored.nrow() > 1 && stored.ncol() > 1) fail("an alignment is a row or a column, not ", stored);
    const Matrix values = io::packed_on_host(stored, Type::Double).reshaped(1, stored.size());
    std::for_each_n(values.view().row<double>(0), values.size(), [](double label) {
        if (label >= 0 && label < kMaxClasses && std::trunc(label) == label) return;
        fail("a label must be a whole number from 0 to ", kMaxClasses - 1, ", not ", label);
    });
    return io::packed_on_host(values, Type::Int);
}

std::string without_extension(std::string name) {
    std::ranges::replace(name, '\\', '/');
    if (name.ends_with(".gz")) name.resize(name.size() - 3);
    const std::size_t last = name.find_last_of("./");
    return last != std::string::npos && name[last] == '.' ? name.substr(0, last) : name;
}

}  // namespace

Labels::Labels(const std::string& path, const std::optional<std::string>& list, bool allow_commands, const Poll& poll) {
    const io::Content content = io::read(path, {.allow_commands = allow_commands});
    if (const auto* file = std::get_if<io::OpenTable>(&content)) {
        if (list) fail("label_list is only for an MLF, and ", file->name, " is not one");
        io::within(file->name, [&] { read_alignments(*file->table, poll); });
    } else if (const auto* mlf = std::get_if<std::shared_ptr<io::Mlf>>(&content)) {
        if (!list) fail(path, " is an MLF, which needs label_list: a file with a label on each line");
        mlf_ = *mlf;
        read_list(*list);
    } else {
        fail(path, " holds one matrix, not labels by key; if it is a Kaldi archive in text, put ark: before it");
    }
}

void Labels::read_alignments(io::Table& table, const Poll& poll) {
    const io::Cursor next = table.each();
    while (const std::optional<io::Item> item = next()) {
        const Matrix labels = io::within_key(item->key, [&] { return checked_alignment(item->entry.matrix); });
        if (!positions_.try_emplace(item->key, spool_.add({labels})).second) {
            fail("the key ", io::quote(item->key), " is there more than once");
        }
        poll();
    }
}

void Labels::read_list(const std::string& path) {
    const std::vector<std::string> lines = io::load_lines(path);
    for (Index number = 0; number < std::ssize(lines); ++number) {
        std::string_view line = lines[number];
        const std::string_view label = io::take_word(line);
        if (label.empty()) continue;
        if (!classes_.try_emplace(std::string(label), number).second) {
            fail(path, ": line ", number + 1, " repeats ", io::quote(label));
        }
        listed_ = number + 1;
    }
}

std::variant<Index, Skip> Labels::find(const std::string& key, const std::optional<std::string>& name, double period) {
    if (const auto found = positions_.find(key); found != positions_.end()) return found->second;
    if (const auto own_key = mlf_ ? key_in_mlf(key, name) : std::nullopt) return expand(mlf_->labels(*own_key), period);
    return Skip{"it has no labels"};
}

// An MLF keeps folders in its keys only where names collide, so this tries ever shorter ends of the name.
std::optional<std::string> Labels::key_in_mlf(const std::string& key, const std::optional<std::string>& name) const {
    const std::string path = name ? without_extension(*name) : key;
    for (std::string_view end = path; !end.empty(); io::take_until(end, '/')) {
        if (mlf_->has(end)) return std::string(end);
    }
    return std::nullopt;
}

std::variant<Index, Skip> Labels::expand(const std::vector<io::Label>& transcription, double period) {
    std::vector<double> frames;
    for (const io::Label& label : transcription) {
        const auto skip = [&](const char* fault) { return Skip{"its label " + io::quote(label.name) + fault}; };
        if (!label.start || !label.stop || *label.start < 0 || *label.stop < 0) return skip(" has no times");
        if (*label.stop / period > kMaxFrames) return skip(" ends too late to be true");
        const Index first = std::llround(*label.start / period);
        const Index stop = std::llround(*label.stop / period);
        if (first > std::ssize(frames)) return Skip{text("its frame ", frames.size(), " has no label")};
        if (first < std::ssize(frames)) return Skip{text("its frame ", first, " has two labels")};
        if (stop == first) continue;
        const auto found = classes_.find(label.name);
        if (found == classes_.end()) return skip(" is not in the list");
        frames.resize(stop, static_cast<double>(found->second));
    }
    return spool_.add({io::matrix_of(frames, {1, std::ssize(frames)}, Type::Int)});
}

void Labels::end_search() {
    positions_ = Numbers();
    classes_ = Numbers();
    mlf_.reset();
}

}  // namespace nerv::corpus
