#include "ops/pick.h"

#include "bind/registry.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/layout.h"

namespace nerv::bind {
namespace {

// The two forms of a method: `a:name(...)` gives a new matrix, and `out:name(a, ...)` writes into `out`.
class Forms {
public:
    /// After `a` come `matrices` more, and up to `numbers` numbers.
    Forms(const Call& call, int matrices, int numbers = 0) : call_(call) {
        call.self();
        at_ = call.find_matrix(2 + matrices) != nullptr ? 2 : 1;
        call.require_at_most(at_ + matrices + numbers);
    }

    const Matrix& operand() const { return at_ == 1 ? call_.self() : call_.matrix(2, "the operand"); }
    const Matrix& matrix(int k, std::string_view name) const { return call_.matrix(at_ + k, name); }
    double number_or_0(int k, std::string_view name) const { return call_.number_or(at_ + k, name, 0); }
    Index integer(int k, std::string_view name) const { return call_.integer(at_ + k, name); }
    Index integer_or_0(int k, std::string_view name) const { return call_.is_absent(at_ + k) ? 0 : integer(k, name); }

    Matrix destination(Index nrow, Index ncol) const {
        if (at_ == 1) return operand().like(nrow, ncol);
        ops::require_alike(call_.self(), operand());
        ops::require_result_shape(call_.self(), nrow, ncol, operand());
        return call_.self();
    }

    int push_destination(const Matrix& out) const { return at_ == 1 ? call_.push(out) : call_.push_self(); }

    int push_result(const Matrix& result) const {
        if (at_ == 2) ops::copy(destination(result.nrow(), result.ncol()), result);
        return push_destination(result);
    }

private:
    const Call& call_;
    int at_;
};

int gather_cols(Call& call) {
    const Forms forms(call, 1);
    const Matrix& index = forms.matrix(1, "the index");
    const Matrix out = forms.destination(forms.operand().nrow(), ops::count_indices(index));
    ops::gather_cols(out, forms.operand(), index);
    return forms.push_destination(out);
}

int pick(Call& call) {
    const Forms forms(call, 1);
    const Matrix out = forms.destination(forms.operand().nrow(), 1);
    ops::pick(out, forms.operand(), forms.matrix(1, "the index"));
    return forms.push_destination(out);
}

int select_rows(Call& call) {
    const Forms forms(call, 1);
    const Matrix index = ops::marked_rows(forms.operand(), forms.matrix(1, "the mask"));
    const Matrix out = forms.destination(index.nrow(), forms.operand().ncol());
    ops::gather_rows(out, forms.operand(), index);
    return forms.push_destination(out);
}

int nonzero(Call& call) {
    const Matrix& self = call.self();
    call.require_at_most(1);
    const ops::Places places = ops::nonzero(self);
    call.push(places.rows);
    return 1 + call.push(places.cols);
}

int diag(Call& call) {
    const Forms forms(call, 0);
    return forms.push_result(ops::diag(forms.operand()));
}

template <bool kUpper>
int triangle(Call& call) {
    const Forms forms(call, 0, 1);
    const Matrix& in = forms.operand();
    const Index diagonal = forms.integer_or_0(1, "the diagonal");
    const Matrix out = forms.destination(in.nrow(), in.ncol());
    ops::keep_band(out, in, kUpper ? diagonal : -in.nrow(), kUpper ? in.ncol() : diagonal);
    return forms.push_destination(out);
}

int flip_rows(Call& call) {
    const Forms forms(call, 0);
    const Matrix out = forms.destination(forms.operand().nrow(), forms.operand().ncol());
    ops::flip_rows(out, forms.operand());
    return forms.push_destination(out);
}

int pad(Call& call) {
    const Forms forms(call, 0, 5);
    const ops::Margins margins{forms.integer(1, "top"), forms.integer(2, "bottom"), forms.integer_or_0(3, "left"),
                               forms.integer_or_0(4, "right")};
    return forms.push_result(ops::pad(forms.operand(), margins, forms.number_or_0(5, "the value")));
}

template <void (*kMove)(const Matrix&, const Matrix&, const Matrix&)>
int move_in_rows(Call& call) {
    kMove(call.self(), call.matrix(2, "the operand"), call.matrix(3, "the places"));
    return call.push_self();
}

// These three take a matrix class first.
int eye(Call& call) {
    const MatrixClass kind = call.matrix_class(1, "the class");
    call.require_at_most(2);
    return call.push(ops::identity(kind.device(), kind.type, call.integer(2, "the size")));
}

int range(Call& call) {
    const MatrixClass kind = call.matrix_class(1, "the class");
    call.require_at_most(4);
    const double first = call.number(2, "first");
    const double stop = call.number(3, "stop");
    return call.push(ops::range(kind.device(), kind.type, first, stop, call.number_or(4, "the step", 1)));
}

int linspace(Call& call) {
    const MatrixClass kind = call.matrix_class(1, "the class");
    call.require_at_most(4);
    const double first = call.number(2, "first");
    const double last = call.number(3, "last");
    return call.push(ops::linspace(kind.device(), kind.type, first, last, call.integer(4, "the count")));
}

const Bindings kRegistered([] {
    define("matrix", {{"gather_cols", gather_cols},
                      {"pick", pick},
                      {"select_rows", select_rows},
                      {"nonzero", nonzero},
                      {"diag", diag},
                      {"triu", triangle<true>},
                      {"tril", triangle<false>},
                      {"flip_rows", flip_rows},
                      {"pad", pad}});
    define("ops", {{"take_in_rows", move_in_rows<ops::take_in_rows>}, {"put_in_rows", move_in_rows<ops::put_in_rows>}});
    define("makers", {{"eye", eye}, {"range", range}, {"linspace", linspace}});
});

}  // namespace
}  // namespace nerv::bind
