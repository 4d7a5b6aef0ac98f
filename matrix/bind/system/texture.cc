#include "ops/texture.h"

#include "bind/options.h"
#include "bind/registry.h"
#include "bind/userdata.h"
#include "speech/warp.h"

namespace nerv::bind {
namespace {

std::shared_ptr<Texture> self(const Call& call) {
    return call.object<Texture>(1, "the receiver", "a texture that has not been freed");
}

Type type_named(const std::string& name) {
    for (const Type type : kTypes) {
        if (name == name_of(type)) return type;
    }
    fail("there is no element type \"", name, '"');
}

// CuTexture(nrow, ncol [, options]) or CuTexture(m [, options]).
int construct(Call& call) {
    const Matrix* source = call.find_matrix(2);
    const int options_at = source != nullptr ? 3 : 4;
    call.require_at_most(options_at);
    const Index nrow = source != nullptr ? source->nrow() : call.integer(2, "nrow");
    const Index ncol = source != nullptr ? source->ncol() : call.integer(3, "ncol");
    const auto name = Options(call, options_at, {"type"}).string("type");
    const Type usual = source != nullptr ? source->type() : Type::Float;
    const Type type = name ? type_named(*name) : usual;
    auto texture = ops::make_texture({gpu().current_device(), type, nrow, ncol});
    if (source != nullptr) ops::copy(*texture, *source);
    return call.push_object("texture", std::move(texture));
}

int from_gl(Call& call) {
    const Index name = call.integer(1, "the texture's name");
    if (name < 1 || name > UINT32_MAX) call.reject(1, "the texture's name", "one that glGenTextures gave");
    return call.push_object("texture", gpu().register_gl_texture(static_cast<unsigned>(name)));
}

int copy_from(Call& call) {
    const auto texture = self(call);
    call.require_at_most(2);
    ops::copy(*texture, call.matrix(2, "the source"));
    return call.push_self();
}

int copy_to(Call& call) {
    const auto texture = self(call);
    call.require_at_most(2);
    ops::copy(call.matrix(2, "the destination"), *texture);
    return call.push_self();
}

int describe(Call& call) {
    const auto texture = call.find_object<Texture>(1);
    return call.push(texture ? text("[nerv.", ops::describe(*texture), ']') : "[nerv.CuTexture, freed]");
}

template <speech::Axis kAxis>
int warp(Call& call) {
    const auto texture = call.find_object<Texture>(1);
    if (!texture && call.find_matrix(1) == nullptr) call.reject(1, "the spectrogram", "a matrix or a texture");
    const double from = call.number(2, "from");
    const double to = call.number(3, "to");
    if (texture) return call.push(speech::warp(*texture, kAxis, from, to));
    return call.push(speech::warp(call.matrix(1, "the spectrogram"), kAxis, from, to));
}

const Bindings kRegistered([] {
    define("cuda", {{"CuTexture", construct}});
    define("texture", {{"from_gl", from_gl},
                       {"copy_from", copy_from},
                       {"copy_to", copy_to},
                       {"nrow", [](Call& call) { return call.push(self(call)->layout().nrow); }},
                       {"ncol", [](Call& call) { return call.push(self(call)->layout().ncol); }},
                       {"free", [](Call& call) { return call.find_object<Texture>(1) ? finalize(call.L) : 0; }},
                       {"__tostring", describe}});
    define("speech", {{"time_warp", warp<speech::Axis::time>}, {"freq_warp", warp<speech::Axis::frequency>}});
});

}  // namespace
}  // namespace nerv::bind
