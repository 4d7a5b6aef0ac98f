#include "bind/profile.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "core/gpu.h"

namespace nerv::bind {
namespace {

using Clock = std::chrono::steady_clock;

// Most ops pass once over each operand and result. These are the others.
constexpr std::string_view kOnlyLook[] = {
    "nrow", "ncol", "stride", "dim", "rows", "cols", "ptr", "free", "is_matrix", "is_freed", "get_dataref_value"};
constexpr std::string_view kOneElement[] = {"get", "set", "get_elem", "set_elem", "index", "assign"};
constexpr std::string_view kInPlace[] = {"add_row", "clip", "scale_rows_by_row", "scale_rows_by_col"};

bool is_among(std::string_view name, const auto& names) { return std::ranges::find(names, name) != std::end(names); }

Index bytes_at(const Call& call, int at) {
    const Matrix* m = call.find_matrix(at);
    return m != nullptr ? m->size() * size_of(m->type()) : 0;
}

Index operand_traffic(std::string_view name, const Call& call) {
    if (is_among(name, kOneElement)) return 0;
    // A copy of some rows moves no more than the smaller matrix holds.
    if (name.starts_with("copy_") || name == "gather_rows") return 2 * std::min(bytes_at(call, 1), bytes_at(call, 2));
    Index bytes = 0;
    for (int at = 1; at <= call.count(); ++at) bytes += bytes_at(call, at);
    // An optimizer's step reads and writes both the weights and its state.
    if (name.ends_with("_step")) return bytes + bytes_at(call, 1) + bytes_at(call, 2);
    return bytes + (is_among(name, kInPlace) ? bytes_at(call, 1) : 0);
}

// The device of the matrices in part of the stack: a GPU if any is on one.
std::optional<Device> device_within(const Call& call, int first, int last) {
    std::optional<Device> device;
    for (int at = first; at <= last; ++at) {
        const Matrix* m = call.find_matrix(at);
        if (m != nullptr && (!device || device->is_host())) device = m->device();
    }
    return device;
}

struct Total {
    Index calls = 0;
    Index bytes = 0;
    double seconds = 0;
};

// GPU work is timed by events in its stream, which are read later so that Lua need not wait.
struct Queued {
    Total* total;
    std::shared_ptr<Event> start;
    std::shared_ptr<Event> stop;
};

struct Profile {
    bool on = false;
    std::map<std::pair<std::string, bool>, Total> totals;  ///< by name, and whether it ran on the host
    std::deque<Queued> queued;

    void settle_all_but(std::size_t count) {
        while (queued.size() > count) {
            const Queued oldest = std::move(queued.front());
            queued.pop_front();
            oldest.total->seconds += oldest.stop->seconds_since(*oldest.start);
        }
    }
};

Profile& this_threads_profile() {
    thread_local Profile profile;
    return profile;
}

std::shared_ptr<Event> mark(Device device) {
    std::shared_ptr<Event> event = gpu().make_event();
    event->record(*gpu().current_stream(device));
    return event;
}

int set_on(Call& call) {
    const bool on = call.flag(1, "the setting");
    if (std::exchange(this_threads_profile().on, on) != on) profiling_threads += on ? 1 : -1;
    return 0;
}

// Returns what has been measured since the last time, and forgets it.
int take(Call& call) {
    Profile& profile = this_threads_profile();
    profile.settle_all_but(0);
    lua_newtable(call.L);
    int count = 0;
    for (const auto& [key, total] : std::exchange(profile.totals, {})) {
        lua_newtable(call.L);
        call.set_field("op", key.first);
        call.set_field("device", key.second ? "host" : "cuda");
        call.set_field("calls", total.calls);
        call.set_field("seconds", total.seconds);
        call.set_field("bytes", total.bytes);
        lua_rawseti(call.L, -2, ++count);
    }
    return 1;
}

const Bindings kRegistered([] {
    define("profile", {{"set_on", set_on}, {"take", take}, {"is_on", [](Call& call) {
                                                                return call.push(this_threads_profile().on);
                                                            }}});
});

}  // namespace

int run_profiled(const Binding& binding, Call& call) {
    constexpr std::size_t kMostQueued = 4096;
    Profile& profile = this_threads_profile();
    const std::string& name = binding.name;
    const bool makes_view = name == "index" && !call.is_row(1);
    if (!profile.on || makes_view || is_among(name, kOnlyLook)) return binding.function(call);

    profile.settle_all_but(kMostQueued);
    Index bytes = operand_traffic(name, call);
    const std::optional<Device> operands = device_within(call, 1, call.count());
    const std::shared_ptr<Event> start = operands && !operands->is_host() ? mark(*operands) : nullptr;
    const Clock::time_point started = Clock::now();
    const int results = binding.function(call);
    const std::chrono::duration<double> elapsed = Clock::now() - started;

    const Call after(call.L);
    const int first_result = after.count() - results + 1;
    const std::optional<Device> device = start ? operands : device_within(after, 1, after.count());
    if (!device) return results;
    for (int at = first_result; at <= after.count(); ++at) {
        if (lua_rawequal(call.L, at, 1) == 0) bytes += bytes_at(after, at);
    }
    Total& total = profile.totals[{name, device->is_host()}];
    total.calls += 1;
    total.bytes += bytes;
    if (start) {
        profile.queued.push_back({&total, start, mark(*device)});
    } else {
        total.seconds += elapsed.count();
    }
    return results;
}

}  // namespace nerv::bind
