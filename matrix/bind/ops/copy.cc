#include "ops/copy.h"

#include "bind/registry.h"
#include "ops/checks.h"
#include "ops/layout.h"
#include "ops/texture.h"

namespace nerv::bind {
namespace {

// The whole of `src`, or with `first, stop, at` some of its rows.
int copy_rows(const Call& call, const Matrix& dst, const Matrix& src) {
    call.require_at_most(5);
    if (call.is_absent(3) && call.is_absent(4) && call.is_absent(5)) {
        ops::copy(dst, src);
        return call.push_self();
    }
    const Index first = call.is_absent(3) ? 0 : call.integer(3, "first");
    const Matrix rows = src.rows(first, call.is_absent(4) ? src.nrow() : call.integer(4, "stop"));
    const Index at = call.is_absent(5) ? 0 : call.integer(5, "at");
    if (at < 0 || at + rows.nrow() > dst.nrow() || rows.ncol() != dst.ncol()) {
        fail("cannot copy ", rows.nrow(), " rows of ", src, " to row ", at, " of ", dst);
    }
    ops::copy(dst.rows(at, at + rows.nrow()), rows);
    return call.push_self();
}

int copy_from(Call& call) {
    const Matrix& dst = call.self();
    const auto texture = call.find_object<Texture>(2);
    if (!texture) return copy_rows(call, dst, call.matrix(2, "the source"));
    call.require_at_most(2);
    ops::copy(dst, *texture);
    return call.push_self();
}

int copy_to(Call& call) {
    const Matrix& src = call.self();
    const auto texture = call.find_object<Texture>(2);
    if (!texture) return copy_rows(call, call.matrix(2, "the destination"), src);
    call.require_at_most(2);
    ops::copy(*texture, src);
    return call.push_self();
}

int to(Call& call) {
    const Matrix& m = call.self();
    const MatrixClass kind = call.matrix_class(2, "the class");
    return call.push(ops::copy_as(m, kind.device(), kind.type));
}

int copy_rows_by_index(Call& call) {
    const Matrix& dst = call.self();
    const Matrix& src = call.matrix(2, "the source");
    const Matrix& index = call.matrix(3, "the index");
    const Index skip = call.is_absent(4) ? 0 : call.integer(4, "skip");
    const Index stop = skip + dst.nrow();
    if (skip < 0 || stop > ops::count_indices(index)) fail(dst, " needs indices [", skip, ", ", stop, ") of ", index);
    if (dst.ncol() != src.ncol()) fail("cannot copy rows of ", src, " to ", dst);
    if (dst.nrow() == 0) return call.push_self();

    const Matrix wanted = index.nrow() == 1 ? index.cols(skip, stop) : index.rows(skip, stop);
    const bool direct = dst.device() == src.device() && dst.type() == src.type();
    const Matrix gathered = direct ? dst : src.like(dst.nrow(), dst.ncol());
    ops::gather_rows(gathered, src, ops::brought_to(wanted, src.device(), wanted.type()));
    ops::copy(dst, gathered);
    return call.push_self();
}

const Bindings kRegistered([] {
    for (const char* name : {"copy_from", "copy_fromh", "copy_fromd"}) define("matrix", {{name, copy_from}});
    for (const char* name : {"copy_to", "copy_toh", "copy_tod"}) define("matrix", {{name, copy_to}});
    define("matrix",
           {{"to", to},
            {"clone", [](Call& call) { return call.push(ops::clone(call.self())); }},
            {"new_to_host", [](Call& call) { return call.push(ops::copy_as(call.self(), kHost, call.self().type())); }},
            {"copy_rows_fromh_by_idx", copy_rows_by_index}});
});

}  // namespace
}  // namespace nerv::bind
