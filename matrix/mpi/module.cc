// The only code that includes mpi.h. MPI libraries differ in their binary interface, so it is a module of its own.
#include <mpi.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/units.h"
#include "dist/transport.h"

namespace nerv::dist {
namespace {

void check(int status) {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> message{};
    int length = 0;
    MPI_Error_string(status, message.data(), &length);
    fail("MPI failed: ", message.data());
}

// MPI counts in an int.
template <class Send>
void in_pieces(const View& elements, Send send) {
    constexpr Index kPiece = 64 * kMiB;
    for (Index first = 0; first < elements.size(); first += kPiece) {
        check(send(elements.address(0, first), static_cast<int>(std::min(kPiece, elements.size() - first))));
    }
}

class World final : public Mpi {
public:
    World() {
        int threading = 0;
        check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
        if (threading < MPI_THREAD_SERIALIZED) fail("this MPI cannot be called from a second thread");
        check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
        check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_));
        check(MPI_Comm_size(MPI_COMM_WORLD, &size_));
    }

    int rank() const override { return rank_; }
    int size() const override { return size_; }

    void allreduce(const View& elements, Combine op) override {
        const std::array<MPI_Op, 3> ops{MPI_SUM, MPI_MIN, MPI_MAX};
        MPI_Datatype floating = elements.type == Type::Float ? MPI_FLOAT : MPI_DOUBLE;
        MPI_Datatype type = elements.type == Type::Long ? MPI_INT64_T : floating;
        in_pieces(elements, [&](void* data, int count) {
            return MPI_Allreduce(MPI_IN_PLACE, data, count, type, ops.at(static_cast<std::size_t>(op)), MPI_COMM_WORLD);
        });
    }

    void broadcast(const View& elements, int root) override {
        const auto width = static_cast<int>(size_of(elements.type));
        in_pieces(elements, [&](void* data, int count) {
            return MPI_Bcast(data, count * width, MPI_BYTE, root, MPI_COMM_WORLD);
        });
    }

    void finish(int status) override {
        if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
        // Open MPI's mpirun can hang for good if a rank aborts while another is finalizing.
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Finalize();
    }

private:
    int rank_ = 0;
    int size_ = 1;
};

}  // namespace
}  // namespace nerv::dist

extern "C" nerv::dist::Mpi* nerv_mpi_open() { return new nerv::dist::World; }
