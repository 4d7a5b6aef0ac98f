#pragma once

#include "core/view.h"

namespace nerv::dist {

enum class Combine : std::uint8_t { sum, min, max };

/// Moves contiguous elements between the ranks, in place.
class Transport {
public:
    virtual ~Transport() = default;

    /// For Long, Float and Double.
    virtual void allreduce(const View& elements, Combine op) = 0;
    virtual void broadcast(const View& elements, int root) = 0;
};

/// For host memory. One thread at a time may call it.
class Mpi : public Transport {
public:
    virtual int rank() const = 0;
    virtual int size() const = 0;
    /// With status 0 it waits for the other ranks to finish. With any other it ends them.
    virtual void finish(int status) = 0;
};

}  // namespace nerv::dist

/// The MPI module's entry point.
extern "C" nerv::dist::Mpi* nerv_mpi_open();
