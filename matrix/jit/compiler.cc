#include "jit/compiler.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "core/error.h"
#include "core/library.h"
#include "jit/cache.h"

// Where the toolkit that built nerv keeps its libraries.
#ifndef NERV_CUDA_LIBRARIES
#define NERV_CUDA_LIBRARIES ""
#endif

// The headers that a chain includes are built into the library. make/compile.mk lists them too.
#define NERV_HEADERS(X)             \
    X(prelude, "jit/prelude.cuh")   \
    X(product, "jit/product.cuh")   \
    X(hopper, "cuda/hopper.cuh")    \
    X(arguments, "jit/arguments.h") \
    X(draw, "kernels/draw.h")       \
    X(math, "cuda/math.cuh")        \
    X(formulas, "kernels/elementwise_formulas.h")

#define NERV_EMBED(name, path)                                                                             \
    asm(".pushsection .rodata\nnerv_header_" #name ": .incbin \"matrix/" path "\"\n.byte 0\n.popsection"); \
    extern "C" [[gnu::visibility("hidden")]] const char nerv_header_##name[];
NERV_HEADERS(NERV_EMBED)
#undef NERV_EMBED

namespace nerv::jit {
namespace {

#define NERV_PATH(name, path) path,
#define NERV_TEXT(name, path) nerv_header_##name,
const char* const kHeaderPaths[] = {NERV_HEADERS(NERV_PATH)};
const char* const kHeaderTexts[] = {NERV_HEADERS(NERV_TEXT)};
#undef NERV_PATH
#undef NERV_TEXT

// The library is optional, and so is its header. Each of its functions returns 0 for success.
class Nvrtc {
public:
    explicit Nvrtc(const std::string& path) : library_(path) {}

    template <class... Arguments>
    int try_call(const char* name, Arguments... arguments) const {
        return library_.function<int(Arguments...)>(name)(arguments...);
    }

    template <class... Arguments>
    void call(const char* name, Arguments... arguments) const {
        if (const int status = try_call(name, arguments...)) fail(name, " failed with status ", status);
    }

    /// What `nvrtcGetWHAT` gives.
    std::string fetch(const std::string& what, void* program) const {
        std::size_t size = 0;
        call(("nvrtcGet" + what + "Size").c_str(), program, &size);
        std::string bytes(size, '\0');
        call(("nvrtcGet" + what).c_str(), program, bytes.data());
        return bytes;
    }

private:
    SharedLibrary library_;
};

std::optional<Nvrtc> find_nvrtc() {
    const char* chosen = std::getenv("NERV_NVRTC");
    const std::vector<std::string> paths =
        chosen != nullptr
            ? std::vector<std::string>{chosen}
            : std::vector<std::string>{NERV_CUDA_LIBRARIES "/libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"};
    for (const std::string& path : paths) {
        try {
            if (!path.empty()) return Nvrtc(path);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): without it, ops run one by one.
        }
    }
    return std::nullopt;
}

const std::optional<Nvrtc>& nvrtc() {
    static const std::optional<Nvrtc> found = find_nvrtc();
    return found;
}

std::string run_nvrtc(const Nvrtc& compiler, const std::string& source, const std::string& target) {
    void* program = nullptr;
    compiler.call("nvrtcCreateProgram", &program, source.c_str(), "chain.cu", static_cast<int>(std::size(kHeaderPaths)),
                  +kHeaderTexts, +kHeaderPaths);
    const std::shared_ptr<void> owner(program, [&](void* done) { compiler.try_call("nvrtcDestroyProgram", &done); });
    const char* const options[] = {target.c_str(), "--std=c++20"};
    if (compiler.try_call("nvrtcCompileProgram", program, static_cast<int>(std::size(options)), +options) != 0) {
        fail("NVRTC cannot compile a kernel; NERV_NVRTC= turns it off:\n", compiler.fetch("ProgramLog", program));
    }
    return compiler.fetch("CUBIN", program);
}

}  // namespace

bool can_compile(int architecture) {
    const std::optional<Nvrtc>& compiler = nvrtc();
    if (!compiler) return false;
    int count = 0;
    compiler->call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> known(count);
    compiler->call("nvrtcGetSupportedArchs", known.data());
    return std::ranges::count(known, architecture) > 0;
}

std::string compile(const std::string& source, int architecture) {
    const std::optional<Nvrtc>& compiler = nvrtc();
    if (!compiler) fail("NVRTC was not found");
    int major = 0;
    int minor = 0;
    compiler->call("nvrtcVersion", &major, &minor);
    // Warpgroup products are for that one architecture alone.
    const std::string target = text("--gpu-architecture=sm_", architecture, architecture == kHopper ? "a" : "");
    std::string key = text("NVRTC ", major, '.', minor, ' ', target, '\n', source);
    for (const char* header : kHeaderTexts) key += header;

    if (std::optional<std::string> cached = find_cached(key)) return *std::move(cached);
    std::string code = run_nvrtc(*compiler, source, target);
    keep_cached(key, code);
    return code;
}

}  // namespace nerv::jit
