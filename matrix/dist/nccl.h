#pragma once

#include <memory>
#include <string>

#include "core/device.h"
#include "dist/transport.h"

namespace nerv::dist {

/// Joins one GPU of each rank, for work queued on its current stream. All ranks must call this together. If any lacks
/// NCCL, or two share a GPU, all get null and the reason.
std::unique_ptr<Transport> open_nccl(Mpi& mpi, Device device, std::string& why_not);

}  // namespace nerv::dist
