#include "system/digest.h"

#include <fcntl.h>
#include <openssl/evp.h>

#include <array>
#include <memory>
#include <span>

#include "core/library.h"
#include "core/units.h"
#include "io/message.h"
#include "io/stream/descriptor.h"

namespace nerv::system {
namespace {

struct Crypto {
    const SharedLibrary library{text("libcrypto.so.", OPENSSL_SHLIB_VERSION)};
    NERV_IMPORT(EVP_DigestFinal_ex);
    NERV_IMPORT(EVP_DigestInit_ex);
    NERV_IMPORT(EVP_DigestUpdate);
    NERV_IMPORT(EVP_MD_CTX_free);
    NERV_IMPORT(EVP_MD_CTX_new);
    NERV_IMPORT(EVP_get_digestbyname);
};

}  // namespace

std::string digest(const std::string& algorithm, std::string_view prefix, const std::string& path) {
    static const Crypto crypto;
    const auto file = io::Descriptor::open(path, O_RDONLY);
    if (!file) io::fail_to("read " + path);
    const auto require = [&](int succeeded) {
        if (succeeded == 0) fail("OpenSSL cannot compute ", algorithm);
    };
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(crypto.EVP_MD_CTX_new(), crypto.EVP_MD_CTX_free);
    require(state ? crypto.EVP_DigestInit_ex(state.get(), crypto.EVP_get_digestbyname(algorithm.c_str()), nullptr) : 0);
    require(crypto.EVP_DigestUpdate(state.get(), prefix.data(), prefix.size()));
    std::string block(kMiB, '\0');
    while (const Index count = io::read_some(file.number(), block.data(), kMiB)) {
        require(crypto.EVP_DigestUpdate(state.get(), block.data(), count));
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned length = 0;
    require(crypto.EVP_DigestFinal_ex(state.get(), bytes.data(), &length));
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string digits;
    for (const unsigned char byte : std::span(bytes).first(length)) {
        digits += {kDigits[byte / kDigits.size()], kDigits[byte % kDigits.size()]};
    }
    return digits;
}

}  // namespace nerv::system
