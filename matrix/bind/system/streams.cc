// Streams, events and graphs.
#include "bind/registry.h"
#include "bind/userdata.h"
#include "core/capture.h"
#include "core/gpu.h"
#include "ops/random.h"

namespace nerv::bind {
namespace {

std::shared_ptr<Stream> stream_at(const Call& call, int at, const char* name = "the receiver") {
    gpu();
    return call.object<Stream>(at, name, "a stream");
}

std::shared_ptr<Event> event_at(const Call& call, int at, const char* name = "the receiver") {
    gpu();
    return call.object<Event>(at, name, "an event");
}

std::shared_ptr<Stream> current_stream() { return gpu().current_stream(gpu().current_device()); }

int wait(Call& call) {
    const auto stream = stream_at(call, 1);
    if (const auto event = call.find_object<Event>(2)) {
        event->hold(*stream);
    } else {
        stream->wait(*call.object<Stream>(2, "the argument", "a stream or an event"));
    }
    return call.push_self();
}

int synchronize_stream(Call& call) {
    stream_at(call, 1)->synchronize();
    return call.push_self();
}

int record(Call& call) {
    const auto event = event_at(call, 1);
    event->record(*(call.is_absent(2) ? current_stream() : stream_at(call, 2, "the argument")));
    return call.push_self();
}

int synchronize_event(Call& call) {
    event_at(call, 1)->synchronize();
    return call.push_self();
}

int seconds_since(Call& call) {
    const auto event = event_at(call, 1);
    return call.push(event->seconds_since(*event_at(call, 2, "the start")));
}

// An error in the function unwinds through the capture, which ends it.
int capture(Call& call) {
    if (!call.is(1, LUA_TFUNCTION)) call.reject(1, "the argument", "a function");
    lua_settop(call.L, 1);
    auto graph = gpu().capture([&] {
        lua_newtable(call.L);
        lua_setfield(call.L, kModuleState, "captured owners");
        lua_call(call.L, 0, LUA_MULTRET);
    });
    const int results = lua_gettop(call.L);
    luaL_checkstack(call.L, LUA_MINSTACK, nullptr);
    call.push_object("graph", std::move(graph));
    lua_getfield(call.L, kModuleState, "captured owners");
    lua_setfenv(call.L, -2);
    lua_pushnil(call.L);
    lua_setfield(call.L, kModuleState, "captured owners");
    lua_insert(call.L, 1);
    return 1 + results;
}

int replay(Call& call) {
    ops::replay(*call.object<Graph>(1, "the receiver", "a graph"));
    return call.push_self();
}

// Lets go of what a graph keeps alive, without a collection.
int drop_graph(Call& call) {
    call.object<Graph>(1, "the argument", "a graph");
    discard(std::move(box_at<ObjectBox>(call.L, 1)->object));
    return 0;
}

const Bindings kRegistered([] {
    define("cuda",
           {{"Stream",
             [](Call& call) { return call.push_object("stream", gpu().make_stream(call.flag(1, "background"))); }},
            {"Event", [](Call& call) { return call.push_object("event", gpu().make_event()); }},
            {"current_stream", [](Call& call) { return call.push_object("stream", current_stream()); }},
            {"run", [](Call& call) { return call.push_object("stream", gpu().exchange_stream(stream_at(call, 1))); }},
            {"capture", capture},
            {"is_capturing", [](Call& call) { return call.push(current_capture() != nullptr); }}});
    define("stream",
           {{"wait", wait}, {"synchronize", synchronize_stream}, {"__eq", [](Call& call) {
                                                                      return call.push(call.find_object<Stream>(1) ==
                                                                                       call.find_object<Stream>(2));
                                                                  }}});
    define("event", {{"record", record},
                     {"synchronize", synchronize_event},
                     {"done", [](Call& call) { return call.push(event_at(call, 1)->done()); }},
                     {"seconds_since", seconds_since}});
    define("graph", {{"replay", replay}});
    define("engine", {{"drop_graph", drop_graph}});
});

}  // namespace
}  // namespace nerv::bind
