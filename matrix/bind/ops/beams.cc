#include "ops/beams.h"

#include "bind/fields.h"
#include "bind/registry.h"

namespace nerv::bind {
namespace {

// (beams, scores, totals, best)
int extend_beams(Call& call) {
    const Fields given(call, 1);
    ops::extend_beams(
        {given.matrix("progress"), given.matrix("trail"), given.matrix("endings"), given.matrix("tokens"),
         given.matrix("parents"), given.matrix("limits"), given.integer("end_label"), given.integer("first_time")},
        call.matrix(2, "the scores"), call.matrix(3, "the totals"), call.matrix(4, "the best labels"));
    return 0;
}

// (cache, in, places)
int put_rows(Call& call) {
    ops::put_rows(call.self(), call.matrix(2, "the rows"), call.matrix(3, "the places"));
    return call.push_self();
}

// (caches, parents, lengths, capacity)
int follow_parents(Call& call) {
    ops::follow_parents(call.self(), call.matrix(2, "the parents"), call.matrix(3, "the lengths"),
                        call.integer(4, "the capacity"));
    return call.push_self();
}

const Bindings kRegistered([] {
    define("beams", {{"extend_beams", extend_beams}, {"put_rows", put_rows}, {"follow_parents", follow_parents}});
});

}  // namespace
}  // namespace nerv::bind
