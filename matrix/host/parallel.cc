#include "host/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "core/error.h"
#include "core/storage.h"
#include "core/units.h"

namespace nerv::host {
namespace {

// Waking a thread takes about as long as copying this many elements.
constexpr Index kCostPerThread = 1 << 15;

// A forked child would wait forever for threads that only its parent has.
const int kForkHandler = pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

Index stack_bytes() {
    if (const char* chosen = std::getenv("OMP_STACKSIZE")) {
        char* unit = nullptr;
        const double number = std::strtod(chosen, &unit);
        unit += std::strspn(unit, " ");
        const std::size_t power =
            *unit == 0 ? 1 : std::string_view("BKMG").find(static_cast<char>(std::toupper(*unit)));
        if (number >= 1 && number < 0x1p32 && power <= 3)
            return static_cast<Index>(std::min(number * std::pow(1024, power), 0x1p40));
    }
    pthread_attr_t attributes;
    std::size_t bytes = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &bytes);
    pthread_attr_destroy(&attributes);
    return static_cast<Index>(bytes);
}

}  // namespace

Index threads_for(Index cost) {
    if (cost < 2 * kCostPerThread || omp_in_parallel() != 0) return 1;
    return std::min<Index>(omp_get_max_threads(), cost / kCostPerThread);
}

// libgomp ends the process if it cannot start a thread.
Index start_team() {
    thread_local bool is_started = false;
    const Index size = omp_get_max_threads();
    if (is_started || size == 1) return size;
    require_address_space((size - 1) * (stack_bytes() + kMiB), text(size, " threads need"));
    is_started = true;
    run_tasks(size, [](Index) {});
    return size;
}

void run_tasks(Index tasks, const std::function<void(Index)>& body) {
    if (tasks <= 1) {
        if (tasks == 1) body(0);
        return;
    }
    start_team();
    std::exception_ptr failure;
    // Always the whole team: libgomp ends and restarts threads whenever a team's size changes.
#pragma omp parallel for schedule(static, 1)
    for (Index task = 0; task < tasks; ++task) {
        try {
            body(task);
        } catch (const std::exception&) {
#pragma omp critical
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

Tile share_of(Index nrow, Index ncol, Index k, Index count) {
    if (count == 1) return {0, 0, nrow, ncol};
    if (nrow >= 8 * count || nrow >= ncol) {
        const Index first = nrow * k / count;
        return {first, 0, nrow * (k + 1) / count - first, ncol};
    }
    // Cut at multiples of 64 elements, so that threads seldom write one cache line.
    const auto edge = [&](Index at) { return std::min(ncol, round_up(ncol * at / count, 64)); };
    return {0, edge(k), nrow, edge(k + 1) - edge(k)};
}

}  // namespace nerv::host
