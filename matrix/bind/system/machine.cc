// What nerv has to compute with.
#include <cblas.h>
#include <omp.h>
#include <unistd.h>

#include <array>

#include "bind/registry.h"
#include "core/gpu.h"
#include "core/library.h"
#include "host/products/amx.h"
#include "host/products/blas.h"
#include "host/targets.h"

namespace nerv::bind {
namespace {

int simd(Call& call) {
    constexpr std::array kNames{"baseline", "AVX2", "AVX-512", "AMX"};
    return call.push(kNames.at(static_cast<std::size_t>(host::instruction_set())));
}

// Apart from `simd`, since asking Linux for AMX changes the process.
int uses_amx(Call& call) { return call.push(host::uses_amx(Type::BFloat16)); }

int blas(Call& call) {
    constexpr std::array kThreading{"none", "pthreads", "OpenMP"};
    const SharedLibrary& library = host::blas_library();
    lua_newtable(call.L);
    call.set_field("config", library.function<decltype(openblas_get_config)>("openblas_get_config")());
    call.set_field("core", library.function<decltype(openblas_get_corename)>("openblas_get_corename")());
    call.set_field("threading",
                   kThreading.at(library.function<decltype(openblas_get_parallel)>("openblas_get_parallel")()));
    return 1;
}

// The driver answers without making a context on any GPU, which takes much longer. Its header may be absent.
template <class... Arguments>
void ask_driver(const char* name, Arguments... arguments) {
    const int status = SharedLibrary("libcuda.so.1").function<int(Arguments...)>(name)(arguments...);
    if (status != 0) fail(name, " failed with CUDA error ", status);
}

void push_gpu(const Call& call, int number) {
    constexpr int kCapabilityMajor = 75;
    constexpr int kCapabilityMinor = 76;
    int device = 0;
    int major = 0;
    int minor = 0;
    std::size_t bytes = 0;
    std::array<char, 256> name{};
    ask_driver("cuDeviceGet", &device, number);
    ask_driver("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device);
    ask_driver("cuDeviceTotalMem_v2", &bytes, device);
    ask_driver("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
    ask_driver("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
    lua_newtable(call.L);
    call.set_field("name", name.data());
    call.set_field("bytes", static_cast<Index>(bytes));
    call.set_field("capability", text(major, '.', minor));
}

// A list of the usable GPUs, which may be empty.
int gpus(Call& call) {
    const int count = why_no_gpu().empty() ? gpu().device_count() : 0;
    lua_newtable(call.L);
    for (int number = 0; number < count; ++number) {
        push_gpu(call, number);
        lua_rawseti(call.L, -2, number + 1);
    }
    return 1;
}

int built_with_cuda(Call& call) {
    return call.push(access((library_folder() + "/libnerv_cuda.so").c_str(), F_OK) == 0);
}

const Bindings kRegistered([] {
    define("machine", {{"simd", simd},
                       {"uses_amx", uses_amx},
                       {"threads", [](Call& call) { return call.push(Index{omp_get_max_threads()}); }},
                       {"blas", blas},
                       {"built_with_cuda", built_with_cuda},
                       {"gpus", gpus}});
});

}  // namespace
}  // namespace nerv::bind
