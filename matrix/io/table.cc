#include "io/table.h"

#include "io/message.h"

namespace nerv::io {
namespace {

constexpr Index kRepeated = -1;

}  // namespace

void KeyIndex::add(std::string_view key) {
    const auto [place, is_new] = positions_.try_emplace(key, size_++);
    if (!is_new) place->second = kRepeated;
}

Index KeyIndex::position_of(std::string_view key) const {
    const auto found = positions_.find(key);
    if (found == positions_.end()) fail("there is no key ", quote(key));
    if (found->second == kRepeated) fail("the key ", quote(key), " is there more than once");
    return found->second;
}

std::vector<std::string> ListedTable::keys() {
    std::vector<std::string> all;
    all.reserve(size());
    for (Index k = 0; k < size(); ++k) all.emplace_back(key_at(k));
    return all;
}

Cursor ListedTable::each() {
    return [this, next = Index{0}]() mutable -> std::optional<Item> {
        if (next == size()) return std::nullopt;
        const Index position = next++;
        return Item{std::string(key_at(position)), read_naming_key(position)};
    };
}

// Built on the first look-up, since reading in sequence needs none.
const KeyIndex& ListedTable::index() {
    if (index_.size() == 0) index_.reserve(size());
    while (index_.size() < size()) index_.add(key_at(index_.size()));
    return index_;
}

Entry ListedTable::read_naming_key(Index position) {
    return within_key(key_at(position), [&] { return read_at(position); });
}

}  // namespace nerv::io
