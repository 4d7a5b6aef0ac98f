#include "corpus/inputs.h"

namespace nerv::corpus {
namespace {

class SpoolReader final : public io::Reader {
public:
    explicit SpoolReader(const io::Spool& spool) : spool_(spool) {}

    io::Entry read(Index position) override { return spool_.read(position); }
    io::Outline outline(Index position) override { return spool_.outline(position); }

private:
    const io::Spool& spool_;
};

void require_distinct(const std::vector<std::string>& keys) {
    std::vector<std::string_view> sorted(keys.begin(), keys.end());
    std::ranges::sort(sorted);
    const auto twin = std::ranges::adjacent_find(sorted);
    if (twin != sorted.end()) fail("the key ", io::quote(*twin), " is there more than once");
}

}  // namespace

Inputs::Inputs(const std::string& path, bool allow_commands, const Poll& poll)
    : file_(io::open(path, {.allow_commands = allow_commands})) {
    io::within(name(), [&] {
        if (file_.table->reader()) {
            keys_ = file_.table->keys();
        } else {
            io::Spool& copy = copy_.emplace();
            const io::Cursor next = file_.table->each();
            while (std::optional<io::Item> item = next()) {
                copy.add(item->entry);
                keys_.push_back(std::move(item->key));
                poll();
            }
        }
        if (keys_.empty()) fail("it holds no utterances");
        require_distinct(keys_);
    });
}

std::unique_ptr<io::Reader> Inputs::reader() const {
    return copy_ ? std::make_unique<SpoolReader>(*copy_) : file_.table->reader();
}

}  // namespace nerv::corpus
