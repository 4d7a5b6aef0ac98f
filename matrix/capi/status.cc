#include "capi/status.h"

#include <cstdio>

#include "core/gpu.h"

namespace nerv::capi {
namespace {

// A fixed buffer, so that reporting a lack of memory needs none.
thread_local char last_error[2048];

}  // namespace

nerv_status guarded(const char* name, const std::function<void()>& body) noexcept {
    const auto report = [name](nerv_status status, const char* message) {
        std::snprintf(last_error, sizeof(last_error), "%s: %s", name, message);
        return status;
    };
    try {
        body();
        return NERV_OK;
    } catch (const OutOfMemory& error) {
        return report(NERV_OUT_OF_MEMORY, error.what());
    } catch (const std::bad_alloc&) {
        return report(NERV_OUT_OF_MEMORY, "out of host memory");
    } catch (const NoGpu& error) {
        return report(NERV_NO_GPU, error.what());
    } catch (const std::exception& error) {
        return report(NERV_FAILED, error.what());
    }
}

}  // namespace nerv::capi

const char* nerv_last_error() { return nerv::capi::last_error; }
