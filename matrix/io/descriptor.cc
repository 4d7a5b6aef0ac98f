#include "io/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/storage.h"
#include "io/message.h"

namespace nerv::io {

Descriptor::~Descriptor() {
    if (number_ >= 0) close(number_);
}

Descriptor Descriptor::open(const std::string& path, int flags) {
    constexpr mode_t kBeforeUmask = 0666;
    const auto attempt = [&] { return Descriptor(::open(path.c_str(), flags | O_CLOEXEC, kBeforeUmask)); };
    Descriptor file = attempt();
    const Collector collector = thread_collector();
    if (file || errno != EMFILE || collector.collect == nullptr) return file;
    collector.collect(collector.state);
    return attempt();
}

Index read_some(int descriptor, char* into, Index count) {
    for (;;) {
        const Index got = read(descriptor, into, count);
        if (got >= 0) return got;
        if (errno != EINTR) fail_to("read");
    }
}

void write_all(int descriptor, std::string_view bytes) {
    while (!bytes.empty()) {
        const Index written = write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR) fail_to("write");
        if (written > 0) bytes.remove_prefix(written);
    }
}

}  // namespace nerv::io
