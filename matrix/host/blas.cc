#include "host/blas.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "core/storage.h"
#include "core/units.h"
#include "host/parallel.h"
#include "host/targets.h"

namespace nerv::host {
namespace {

constexpr const char* kCoreVariable = "OPENBLAS_CORETYPE";
constexpr Index kBufferBytes = 128 * kMiB;
constexpr Index kMostThreads = 64;
constexpr Index kCodeBytes = 64 * kMiB;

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

// OpenBLAS maps a buffer for each thread as it loads, and one more in the first product. It retries a mapping for ever,
// so all are made at a moment when there is room.
SharedLibrary load_with_buffers() {
    const Index threads = std::min(start_team(), kMostThreads);
    require_address_space(kCodeBytes + (threads + 1) * kBufferBytes, "OpenBLAS needs");
    const SharedLibrary library("libopenblas.so.0");
    if (library.has("blas_memory_alloc")) {
        library.function<void(void*)>("blas_memory_free")(library.function<void*(int)>("blas_memory_alloc")(0));
    }
    return library;
}

}  // namespace

const SharedLibrary& blas_library() {
    static const SharedLibrary library = [] {
        const SharedLibrary loaded = load_with_buffers();
        choose_kernels_by_features(loaded);
        return loaded;
    }();
    return library;
}

}  // namespace nerv::host
