#pragma once

#include <functional>

#include "nerv.h"

namespace nerv::capi {

/// Runs the body of the C function `name`. An exception becomes a status, and a message for nerv_last_error.
nerv_status guarded(const char* name, const std::function<void()>& body) noexcept;

}  // namespace nerv::capi
