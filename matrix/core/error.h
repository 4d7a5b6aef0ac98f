#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace nerv {

/// A mistake or failure that the caller can catch. The bindings put the op's name and the caller's line before it.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

class OutOfMemory : public Error {
public:
    using Error::Error;
};

template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream out;
    out.precision(15);
    (out << ... << parts);
    return out.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
    throw Error(text(parts...));
}

}  // namespace nerv
