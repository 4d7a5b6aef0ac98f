#include "host/products/blas.h"

#include <cblas.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "core/storage.h"
#include "core/units.h"
#include "host/parallel.h"
#include "host/targets.h"

namespace nerv::host {
namespace {

constexpr const char* kLibrary = "libopenblas.so.0";
constexpr const char* kCoreVariable = "OPENBLAS_CORETYPE";
constexpr Index kBufferBytes = 128 * kMiB;
constexpr Index kMostThreads = 64;
constexpr Index kCodeBytes = 64 * kMiB;

// OpenBLAS goes by a processor's model number, and gives one that is newer than itself the SSE3 kernels of 2004. It can
// be told otherwise only as it loads, so it is first loaded on trial.
SharedLibrary load_with_fitting_kernels() {
    if (std::getenv(kCoreVariable) != nullptr || instruction_set() == InstructionSet::baseline)
        return SharedLibrary(kLibrary);
    std::unique_ptr<void, int (*)(void*)> trial(dlopen(kLibrary, RTLD_LAZY), dlclose);
    auto* core_name =
        trial ? reinterpret_cast<decltype(&openblas_get_corename)>(dlsym(trial.get(), "openblas_get_corename"))
              : nullptr;
    if (core_name == nullptr || std::string_view(core_name()) != "Prescott") return SharedLibrary(kLibrary);

    trial.reset();
    setenv(kCoreVariable, instruction_set() >= InstructionSet::avx512 ? "SkylakeX" : "Haswell", 0);
    trial.reset(dlopen(kLibrary, RTLD_LAZY));
    unsetenv(kCoreVariable);
    return SharedLibrary(kLibrary);
}

// OpenBLAS maps a buffer for each thread as it loads, and one more in the first product. It retries a mapping for ever,
// so all are made at a moment when there is room.
SharedLibrary load_with_buffers() {
    const Index threads = std::min(start_team(), kMostThreads);
    require_address_space(kCodeBytes + (threads + 1) * kBufferBytes, "OpenBLAS needs");
    const SharedLibrary library = load_with_fitting_kernels();
    // Unlike a general product, a triangular one takes that buffer however small it is.
    const float factor = 1;
    float result = 1;
    library.function<decltype(cblas_strmm)>("cblas_strmm")(CblasRowMajor, CblasLeft, CblasUpper, CblasNoTrans,
                                                           CblasNonUnit, 1, 1, 1, &factor, 1, &result, 1);
    return library;
}

}  // namespace

const SharedLibrary& blas_library() {
    static const SharedLibrary library = load_with_buffers();
    return library;
}

void require_room_for_second_blas_caller() { require_address_space(kBufferBytes, "OpenBLAS needs"); }

}  // namespace nerv::host
