#include "ops/softmax.h"

#include "core/kernel.h"
#include "kernels/softmax.h"
#include "ops/checks.h"
#include "ops/copy.h"

namespace nerv::ops {
namespace {

using kernels::Softmax;

void run(Softmax kernel, const Matrix& out, const Matrix& in) {
    require_alike(out, in);
    require_floating(in);
    require_result_shape(out, in.nrow(), in.ncol(), in);
    if (in.empty()) return;
    const Matrix source = in.same_elements(out) ? in : apart_from(in, out);
    kernel.out = out.view();
    kernel.in = source.view();
    launch(in.device(), kernel);
}

}  // namespace

void softmax(const Matrix& out, const Matrix& in, const Matrix* argmax) {
    run({.output = Softmax::probabilities, .argmax = argmax != nullptr ? argmax->view() : View{}}, out, in);
}

void log_softmax(const Matrix& out, const Matrix& in) { run({.output = Softmax::log_probabilities}, out, in); }

void cross_entropy(const Matrix& gradient, const Matrix& scores, const Matrix& in, const Matrix& labels) {
    require_same_device(scores, in);
    require_result_shape(scores, in.nrow(), 2, in);
    if (in.ncol() == 0) fail("there are no classes in ", in);
    if (scores.overlaps(in) || scores.overlaps(gradient)) fail("the scores overlap another operand");
    const Matrix kept = apart_from(apart_from(labels, gradient), scores);
    const kernels::Indices classes = as_indices(kept, in.nrow(), in.ncol(), in, "softmax_ce");
    run({.output = Softmax::label_gradient, .labels = classes, .scores = scores.view()}, gradient, in);
}

}  // namespace nerv::ops
