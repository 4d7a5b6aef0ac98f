#include "core/library.h"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.h"

namespace nerv {
namespace {

std::string find_own_folder() noexcept {
    Dl_info info{};
    dladdr(reinterpret_cast<void*>(&find_own_folder), &info);
    std::error_code ignored;
    return std::filesystem::absolute(info.dli_fname, ignored).parent_path();
}

// Found at load time, because the loader's path may be relative and a script may change directory.
const std::string kOwnFolder = find_own_folder();

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY | RTLD_NODELETE)) {
    if (handle_ == nullptr) fail("cannot load ", dlerror());
}

bool SharedLibrary::has(const char* name) const { return dlsym(handle_, name) != nullptr; }

void* SharedLibrary::symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail("cannot load ", dlerror());
    return address;
}

const std::string& library_folder() { return kOwnFolder; }

}  // namespace nerv
