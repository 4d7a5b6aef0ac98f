// Calls, time and traffic by op. While it is off, a call from Lua pays one test of a flag.
#pragma once

#include <atomic>

#include "bind/registry.h"

namespace nerv::bind {

/// How many threads are profiling.
inline std::atomic<int> profiling_threads{0};

/// Runs a binding, and measures it if this thread is profiling and it works on matrices.
int run_profiled(const Binding& binding, Call& call);

}  // namespace nerv::bind
