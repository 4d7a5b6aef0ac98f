// Each C function calls its namesake in lua/nerv/embedded.lua.
#include <lua.hpp>
#include <memory>
#include <variant>

#include "capi/status.h"
#include "core/gpu.h"
#include "core/library.h"
#include "nerv_net.h"

extern "C" int luaopen_nerv_native(lua_State* L);

namespace {

using Argument = std::variant<const char*, const void*>;

constexpr const char* kStart = R"(
    local folder, open_native = ...
    package.path = folder .. "/?.lua;" .. folder .. "/?/init.lua;" .. package.path
    package.preload.nerv_native = open_native
    return require("nerv.embedded")
)";

template <class T>
T* present(T* pointer) {
    if (pointer == nullptr) nerv::fail("an argument is NULL");
    return pointer;
}

}  // namespace

struct nerv_net {
public:
    nerv_net() : state_(luaL_newstate(), lua_close) {
        lua_State* L = state_.get();
        if (L == nullptr) throw std::bad_alloc();
        luaL_openlibs(L);
        luaL_loadstring(L, kStart);
        lua_pushstring(L, (nerv::library_folder() + "/lua").c_str());
        lua_pushcfunction(L, luaopen_nerv_native);
        finish_call(2, 1);
    }

    void call(const char* name, std::initializer_list<Argument> arguments) {
        lua_State* L = state_.get();
        lua_settop(L, 1);
        lua_getfield(L, 1, name);
        for (const Argument& argument : arguments) {
            if (const auto* string = std::get_if<const char*>(&argument)) {
                lua_pushstring(L, *string);
            } else {
                lua_pushlightuserdata(L, const_cast<void*>(std::get<const void*>(argument)));
            }
        }
        finish_call(static_cast<int>(arguments.size()), 0);
    }

private:
    void finish_call(int arguments, int results) {
        if (lua_pcall(state_.get(), arguments, results, 0) == 0) return;
        const char* raised = lua_tostring(state_.get(), -1);
        const std::string message = raised != nullptr ? raised : "Lua raised an error that is not a string";
        // Lua's errors are text, so the text must tell their kind.
        if (message.find("no GPU is usable") != std::string::npos) throw nerv::NoGpu(message);
        if (message.find("memory: cannot allocate") != std::string::npos) throw nerv::OutOfMemory(message);
        throw nerv::Error(message);
    }

    std::unique_ptr<lua_State, void (*)(lua_State*)> state_;
};

using nerv::capi::guarded;

nerv_status nerv_net_open(nerv_net** net, const char* path, const char* device, const char* layers) {
    return guarded(__func__, [&] {
        *present(net) = nullptr;
        auto opened = std::make_unique<nerv_net>();
        opened->call("open", {present(path), present(device), layers});
        *net = opened.release();
    });
}

nerv_status nerv_net_close(nerv_net* net) {
    return guarded(__func__, [&] { delete net; });
}

nerv_status nerv_net_dims(nerv_net* net, int64_t* dim_in, int64_t* dim_out) {
    return guarded(__func__, [&] { present(net)->call("dims", {present(dim_in), present(dim_out)}); });
}

nerv_status nerv_net_transform(nerv_net* net, const nerv_matrix* utterance, nerv_matrix* features) {
    const nerv_status status = guarded(__func__, [&] {
        *present(features) = {};
        present(net)->call("transform", {present(utterance), features});
        if (nerv_alloc(features, NERV_HOST, NERV_FLOAT, features->nrow, features->ncol) != NERV_OK)
            throw std::bad_alloc();
        net->call("deliver_features", {features});
    });
    if (status != NERV_OK && features != nullptr) nerv_free(features);
    return status;
}

nerv_status nerv_net_output_frames(nerv_net* net, int64_t frames, int64_t* output_frames) {
    return guarded(__func__, [&] { present(net)->call("output_frames", {&frames, present(output_frames)}); });
}

nerv_status nerv_net_forward(nerv_net* net, const nerv_matrix* input, const nerv_matrix* output) {
    return guarded(__func__, [&] { present(net)->call("forward", {present(input), present(output)}); });
}
