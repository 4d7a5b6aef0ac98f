#pragma once

#include <string>

namespace nerv {

/// A shared library that is loaded when first needed, and stays for the life of the process.
class SharedLibrary {
public:
    explicit SharedLibrary(const std::string& path);

    template <class Function>
    Function* function(const char* name) const {
        return reinterpret_cast<Function*>(symbol(name));
    }

    bool has(const char* name) const;

private:
    void* symbol(const char* name) const;

    void* handle_;
};

/// The folder that holds libnerv.so, as an absolute path.
const std::string& library_folder();

}  // namespace nerv

/// Declares a member that holds the function of that name from an earlier member, the SharedLibrary `library`.
#define NERV_IMPORT(name) decltype(::name)* const name = library.function<decltype(::name)>(#name)
