// The features or the audio of a corpus, as a table that several threads can read in any order.
#pragma once

#include "io/load.h"
#include "io/message.h"
#include "io/spool.h"

namespace nerv::corpus {

/// Long work calls this now and then, on the caller's thread. It may raise, to end that work.
using Poll = std::function<void()>;

class Inputs {
public:
    /// A table that must be read in sequence, such as a pipe, is copied to a temporary file.
    Inputs(const std::string& path, bool allow_commands, const Poll& poll);

    const std::string& name() const { return file_.name; }
    const std::vector<std::string>& keys() const { return keys_; }
    std::unique_ptr<io::Reader> reader() const;

    /// Runs `body`, and puts the table and the key before the message of any error.
    template <class Body>
    decltype(auto) about(Index position, Body body) const {
        return io::within(name(), [&] { return io::within_key(keys_[position], body); });
    }

private:
    io::OpenTable file_;
    std::optional<io::Spool> copy_;
    std::vector<std::string> keys_;
};

}  // namespace nerv::corpus
