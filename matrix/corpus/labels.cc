#include "corpus/labels.h"

#include <cmath>

#include "io/array.h"

namespace nerv::corpus {
namespace {

// The trainer holds labels as Floats, which are exact up to here.
constexpr Index kMaxClasses = Index{1} << 24;

Matrix checked_alignment(const Matrix& stored) {
    if (stored.nrow() > 1 && stored.ncol() > 1) fail("an alignment is a row or a column, not ", stored);
    const Matrix values = io::packed_on_host(stored, Type::Double).reshaped(1, stored.size());
    std::for_each_n(values.view().row<double>(0), values.size(), [](double label) {
        if (label >= 0 && label < kMaxClasses && std::trunc(label) == label) return;
        fail("a label must be a whole number from 0 to ", kMaxClasses - 1, ", not ", label);
    });
    return io::packed_on_host(values, Type::Int);
}

}  // namespace

Labels::Labels(const std::string& path, const std::optional<std::string>& list, bool allow_commands, const Poll& poll) {
    const io::Content content = io::read(path, {.allow_commands = allow_commands});
    if (const auto* file = std::get_if<io::OpenTable>(&content)) {
        if (list) fail("label_list is only for an MLF, and ", file->name, " is not one");
        io::within(file->name, [&] { read_alignments(*file->table, poll); });
    } else if (const auto* mlf = std::get_if<std::shared_ptr<io::Mlf>>(&content)) {
        if (!list) fail(path, " is an MLF, which needs label_list: a file with a label on each line");
        mlf_.emplace(*mlf, *list);
        listed_ = mlf_->classes();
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

std::variant<Index, Skip> Labels::find(const std::string& key, const std::optional<std::string>& name, double period) {
    if (const auto found = positions_.find(key); found != positions_.end()) return found->second;
    const auto own_key = mlf_ ? mlf_->key_for(name ? io::without_extension(*name) : key) : std::nullopt;
    if (!mlf_ || !own_key) return Skip{"it has no labels"};
    const auto found = mlf_->expand(*own_key, period);
    if (const auto* fault = std::get_if<std::string>(&found)) return Skip{*fault};
    return spool_.add({std::get<Matrix>(found)});
}

void Labels::end_search() {
    positions_ = Numbers();
    mlf_.reset();
}

}  // namespace nerv::corpus
