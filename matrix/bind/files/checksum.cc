#include <zlib.h>

#include "bind/registry.h"
#include "io/array.h"

namespace nerv::bind {
namespace {

class Crc32 final : public io::Sink {
public:
    Index value() {
        flush();
        return static_cast<Index>(value_);
    }

private:
    void put(std::string_view bytes) override {
        if (!bytes.empty()) value_ = crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    }

    uLong value_ = 0;
};

// Of a string, or of a matrix's elements as a file holds them.
int checksum(Call& call) {
    Crc32 sum;
    if (call.is(1, LUA_TSTRING)) {
        sum.write(call.bytes(1, "the text"));
    } else {
        const Matrix& m = call.matrix(1, "the tensor");
        io::write_array(sum, m, m.type());
    }
    return call.push(sum.value());
}

const Bindings kRegistered([] { define("files", {{"crc32", checksum}}); });

}  // namespace
}  // namespace nerv::bind
