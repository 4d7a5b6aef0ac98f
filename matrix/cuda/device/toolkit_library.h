#pragma once

#include <dlfcn.h>

#include "core/library.h"

namespace nerv::cuda {

/// A large library of the CUDA Toolkit, such as "libcusolver.so", for loading on first use.
inline SharedLibrary toolkit_library(const std::string& name, int major_version) {
    const std::string file = name + "." + std::to_string(major_version);
    // The loader searches the run path of whoever calls it, and only this module's names the toolkit's folder.
    dlopen(file.c_str(), RTLD_LAZY);
    return SharedLibrary(file);
}

}  // namespace nerv::cuda
