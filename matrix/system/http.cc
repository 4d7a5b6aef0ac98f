#include "system/http.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <memory>

#include "core/library.h"
#include "io/message.h"
#include "io/stream/descriptor.h"
#include "io/text/words.h"

namespace nerv::system::http {
namespace {

constexpr long kPatienceSeconds = 30;
constexpr Index kWhole = 200;
constexpr Index kPartial = 206;

struct Curl {
    const SharedLibrary library{"libcurl.so.4"};
    NERV_IMPORT(curl_easy_cleanup);
    NERV_IMPORT(curl_easy_getinfo);
    NERV_IMPORT(curl_easy_init);
    NERV_IMPORT(curl_easy_perform);
    NERV_IMPORT(curl_easy_setopt);
    NERV_IMPORT(curl_easy_strerror);
};

const Curl& curl() {
    static const Curl loaded;
    return loaded;
}

class Transfer {
public:
    /// Gets the body, and an empty part now and then while none comes.
    using Take = std::function<void(std::string_view)>;

    explicit Transfer(const Request& request) : handle_(curl().curl_easy_init(), curl().curl_easy_cleanup) {
        if (!handle_) fail("libcurl cannot start");
        set(CURLOPT_URL, request.url.c_str());
        set(CURLOPT_USERAGENT, "nerv");
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
        set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
        set(CURLOPT_LOW_SPEED_LIMIT, 1L);
        set(CURLOPT_HEADERFUNCTION, on_header);
        set(CURLOPT_HEADERDATA, this);
        set(CURLOPT_WRITEFUNCTION, on_body);
        set(CURLOPT_WRITEDATA, this);
        set(CURLOPT_XFERINFOFUNCTION, on_waiting);
        set(CURLOPT_XFERINFODATA, this);
        set(CURLOPT_NOPROGRESS, 0L);
        if (!request.token) return;
        set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        set(CURLOPT_XOAUTH2_BEARER, request.token->c_str());
    }

    template <class T>
    void set(CURLoption option, T value) {
        const CURLcode code = curl().curl_easy_setopt(handle_.get(), option, value);
        if (code != CURLE_OK) fail(curl().curl_easy_strerror(code));
    }

    Index status() const { return info<long>(CURLINFO_RESPONSE_CODE); }

    Reply run(Take take) {
        take_ = std::move(take);
        const CURLcode code = curl().curl_easy_perform(handle_.get());
        if (thrown_) std::rethrow_exception(thrown_);
        if (code != CURLE_OK) fail(curl().curl_easy_strerror(code));
        reply_.status = status();
        if (const char* redirect = info<const char*>(CURLINFO_REDIRECT_URL)) reply_.redirect = redirect;
        return reply_;
    }

private:
    template <class T>
    T info(CURLINFO which) const {
        T value{};
        curl().curl_easy_getinfo(handle_.get(), which, &value);
        return value;
    }

    // An exception must not pass through libcurl.
    template <class Body>
    bool succeeds(Body body) noexcept {
        try {
            body();
        } catch (...) {
            thrown_ = std::current_exception();
        }
        return !thrown_;
    }

    static std::size_t on_header(const char* bytes, std::size_t /*one*/, std::size_t count, Transfer* self) {
        const auto note = [&] {
            std::string_view line(bytes, count);
            // Earlier headers were a proxy's.
            if (line.starts_with("HTTP/")) self->reply_.headers.clear();
            const std::string name = io::lower_case(io::take_until(line, ':'));
            self->reply_.headers[name] = io::trim(line);
        };
        return self->succeeds(note) ? count : 0;
    }

    static std::size_t on_body(const char* bytes, std::size_t /*one*/, std::size_t count, Transfer* self) {
        return self->succeeds([&] { self->take_({bytes, count}); }) ? count : 0;
    }

    static int on_waiting(Transfer* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                          curl_off_t /*sent*/) {
        return self->succeeds([&] { self->take_({}); }) ? 0 : 1;
    }

    std::unique_ptr<CURL, void (*)(CURL*)> handle_;
    Take take_;
    Reply reply_;
    std::exception_ptr thrown_;
};

}  // namespace

Reply head(const Request& request) {
    Transfer transfer(request);
    transfer.set(CURLOPT_NOBODY, 1L);
    return transfer.run([](std::string_view /*part*/) {});
}

Reply resume(const Request& request, const std::string& path, Index size, const std::function<void(Index)>& advanced) {
    const auto file = io::Descriptor::open(path, O_WRONLY | O_CREAT | O_APPEND);
    if (!file) io::fail_to("write " + path);
    Index held = lseek(file.number(), 0, SEEK_END);
    if (held >= size) return {kPartial};
    Transfer transfer(request);
    if (held > 0) transfer.set(CURLOPT_RANGE, text(held, "-").c_str());
    bool has_begun = false;
    const Reply reply = transfer.run([&](std::string_view part) {
        const Index status = part.empty() ? 0 : transfer.status();
        // A server may ignore the range.
        if (status == kWhole && !std::exchange(has_begun, true)) {
            if (ftruncate(file.number(), 0) != 0) io::fail_to("write " + path);
            held = 0;
        }
        if (status == kWhole || status == kPartial) {
            if (std::ssize(part) > size - held) fail("the server sends more than the ", size, " bytes that it named");
            io::within(path, [&] { io::write_all(file.number(), part); });
            held += std::ssize(part);
        }
        advanced(held);
    });
    if (fsync(file.number()) != 0) io::fail_to("write " + path);
    return reply;
}

}  // namespace nerv::system::http
