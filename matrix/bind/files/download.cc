// What lua/nerv/pretrained/hub.lua needs of the network and of the file system.
#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "bind/registry.h"
#include "io/message.h"
#include "io/stream/descriptor.h"
#include "system/digest.h"
#include "system/http.h"

namespace nerv::bind {
namespace {

namespace http = system::http;

http::Request request_at(const Call& call) {
    return {call.string(1, "the address"),
            call.is_absent(2) ? std::nullopt : std::optional(call.string(2, "the token"))};
}

int push_reply(const Call& call, const http::Reply& reply) {
    lua_newtable(call.L);
    call.set_field("status", reply.status);
    if (reply.redirect) call.set_field("redirect", *reply.redirect);
    lua_newtable(call.L);
    for (const auto& [name, value] : reply.headers) call.set_field(name.c_str(), value);
    lua_setfield(call.L, -2, "headers");
    return 1;
}

// Calls the function at `at` with a number.
void call_back(const Call& call, int at, Index number) {
    lua_pushvalue(call.L, at);
    call.push(number);
    if (lua_pcall(call.L, 1, 0, 0) != 0) fail(call.bytes(-1, "the error"));
}

// (url, token)
int head(Call& call) { return push_reply(call, http::head(request_at(call))); }

// (url, token, path, size, advanced)
int resume(Call& call) {
    constexpr int kAdvanced = 5;
    const auto advanced = [&](Index held) { call_back(call, kAdvanced, held); };
    const std::string path = call.string(3, "the path");
    return push_reply(call, http::resume(request_at(call), path, call.integer(4, "the size"), advanced));
}

// (algorithm, prefix, path)
int digest(Call& call) {
    return call.push(
        system::digest(call.string(1, "the algorithm"), call.bytes(2, "the prefix"), call.string(3, "the path")));
}

// (path, body). It waits for any other process that holds the lock.
int while_locked(Call& call) {
    const std::string path = call.string(1, "the path");
    const auto file = io::Descriptor::open(path, O_RDWR | O_CREAT);
    if (!file) io::fail_to("write " + path);
    // Where a file system has no locks, the checksum still finds a file that two have written.
    if (flock(file.number(), LOCK_EX) != 0 && errno == EINTR) io::fail_to("lock " + path);
    call_back(call, 2, 0);
    return 0;
}

int make_folders(Call& call) {
    const std::string path = call.string(1, "the path");
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) fail("cannot make the folder ", path, ": ", error.message());
    return 0;
}

// (target, path)
int link(Call& call) {
    const std::string path = call.string(2, "the path");
    std::error_code error;
    std::filesystem::create_symlink(call.string(1, "the target"), path, error);
    if (error && error != std::errc::file_exists) fail("cannot make the link ", path, ": ", error.message());
    return 0;
}

const Bindings kRegistered([] {
    define("download", {{"head", head},
                        {"resume", resume},
                        {"digest", digest},
                        {"while_locked", while_locked},
                        {"make_folders", make_folders},
                        {"link", link}});
});

}  // namespace
}  // namespace nerv::bind
