#include "host/blas.h"

#include <cstdlib>
#include <string_view>

#include "host/targets.h"

namespace nerv::host {
namespace {

constexpr const char* kCoreVariable = "OPENBLAS_CORETYPE";

// OpenBLAS goes by a processor's model number, and gives one that is newer than itself the SSE3 kernels of 2004.
void choose_kernels_by_features(const SharedLibrary& library) {
    const std::string_view chosen = library.function<const char*()>("openblas_get_corename")();
    if (chosen != "Prescott" || std::getenv(kCoreVariable) != nullptr) return;
    if (instruction_set() == InstructionSet::baseline || !library.has("gotoblas_dynamic_init")) return;

    setenv(kCoreVariable, instruction_set() == InstructionSet::avx512 ? "SkylakeX" : "Haswell", 0);
    library.function<void()>("gotoblas_dynamic_quit")();
    library.function<void()>("gotoblas_dynamic_init")();
    unsetenv(kCoreVariable);
}

}  // namespace

const SharedLibrary& blas_library() {
    static const SharedLibrary library = [] {
        const SharedLibrary loaded("libopenblas.so.0");
        choose_kernels_by_features(loaded);
        return loaded;
    }();
    return library;
}

}  // namespace nerv::host
