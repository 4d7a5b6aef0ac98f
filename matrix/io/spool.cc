#include "io/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "io/array.h"
#include "io/message.h"

namespace nerv::io {

Spool::Spool() {
    const char* chosen = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe): nerv never sets a variable.
    const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    place_ = "a temporary file in " + folder + " (TMPDIR)";
    std::string path = folder + "/nerv-XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_) fail_to("create " + place_);
    unlink(path.c_str());
}

Index Spool::add(const Entry& entry) {
    const Matrix m = packed_on_host(entry.matrix, entry.matrix.type());
    const std::string_view bytes = bytes_of(m);
    within(place_, [&] { write_all(file_.number(), bytes); });
    records_.push_back({bytes_, m.nrow(), m.ncol(), entry.info.rate, m.type()});
    bytes_ += std::ssize(bytes);
    return std::ssize(records_) - 1;
}

Entry Spool::read(Index position) const {
    const Record& record = records_[position];
    const Matrix m = Matrix::packed(kHost, record.type, record.nrow, record.ncol);
    auto* into = static_cast<char*>(m.view().data);
    for (Index done = 0, count = m.size() * size_of(m.type()); done < count;) {
        const Index got = read_some(file_.number(), into + done, count - done, record.offset + done);
        if (got == 0) fail(place_, " has been cut short");
        done += got;
    }
    return {m, {.rate = record.rate}};
}

Outline Spool::outline(Index position) const {
    const Record& record = records_[position];
    return {record.nrow, record.ncol, {.rate = record.rate}};
}

}  // namespace nerv::io
