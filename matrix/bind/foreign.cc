// Addresses pass to and from the Lua side as numbers, which hold 53 bits.
#include "ops/foreign.h"

#include "bind/registry.h"

namespace nerv::bind {
namespace {

// wrap(Class, address, nrow, ncol, stride, owners, matrices that the memory may belong to)
int wrap(Call& call) {
    const MatrixClass kind = call.matrix_class(1, "the class");
    const View memory{std::bit_cast<void*>(call.integer(2, "the address")), call.integer(3, "nrow"),
                      call.integer(4, "ncol"), call.integer(5, "stride"), kind.type};
    // Freeing one of those must not take the memory from under the new matrix.
    auto blocks = std::make_shared<std::vector<std::shared_ptr<Block>>>();
    for (const Matrix& m : call.matrices(7, "the owner")) blocks->push_back(m.block());
    call.push(ops::wrap(memory, kind.on_host, blocks));
    call.anchor(6);
    return 1;
}

int to_dlpack(Call& call) {
    const Matrix& m = call.self();
    if (call.is_anchored(1)) fail("a tensor could outlive the owner of wrapped memory; export m:clone() instead");
    return call.push(std::bit_cast<Index>(ops::to_dlpack(m)));
}

int from_dlpack(Call& call) {
    return call.push(ops::from_dlpack(std::bit_cast<DLManagedTensor*>(call.integer(1, "the address"))));
}

const Bindings kRegistered([] {
    define("foreign", {{"wrap", wrap}, {"to_dlpack", to_dlpack}, {"from_dlpack", from_dlpack}});
});

}  // namespace
}  // namespace nerv::bind
