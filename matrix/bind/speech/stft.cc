#include "speech/stft.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

speech::Framing framing_from(const Call& call, int at) {
    return {call.matrix(at, "the window"), call.matrix(at + 1, "the roots"), call.integer(at + 2, "the hop")};
}

// re, im = analyze(signal, frames, window, roots, hop)
int analyze(Call& call) {
    const speech::Framing framing = framing_from(call, 3);
    const Matrix re = call.self().like(call.integer(2, "the number of frames"), framing.window.ncol() / 2 + 1);
    const Matrix im = re.like();
    speech::analyze(re, im, call.self(), framing);
    call.push(re);
    return 1 + call.push(im);
}

// signal = synthesize(re, im, samples, window, roots, hop)
int synthesize(Call& call) {
    const Matrix signal = call.self().like(call.integer(3, "the number of samples"), 1);
    speech::synthesize(signal, call.self(), call.matrix(2, "im"), framing_from(call, 4));
    return call.push(signal);
}

int overlap_copies(Call& call) {
    speech::overlap_copies(call.self(), call.matrix(2, "the row"), call.integer(3, "the count"),
                           call.integer(4, "the hop"));
    return call.push_self();
}

const Bindings kRegistered([] {
    define("stft", {{"analyze", analyze},
                    {"synthesize", synthesize},
                    {"overlap_copies", overlap_copies},
                    {"fourier_roots",
                     [](Call& call) { return call.push(speech::fourier_roots(call.integer(1, "the length"))); }}});
});

}  // namespace
}  // namespace nerv::bind
