#include "kernels/descent.h"

#include "core/kernel.h"

namespace nerv::host {
namespace {

// Left to separate ops.
void descend(const kernels::Descent& /*kernel*/) {}

const HostKernels kRegistered(descend);

}  // namespace
}  // namespace nerv::host
