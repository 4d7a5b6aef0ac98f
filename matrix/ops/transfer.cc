// Only pinned memory crosses the link, in the narrower of the two types. Anything else on the host goes through a
// ring of pinned buffers, so that packing one piece overlaps the transfer of the last.
#include "ops/transfer.h"

#include <algorithm>
#include <array>
#include <deque>

#include "core/gpu.h"
#include "core/units.h"
#include "ops/copy.h"

namespace nerv::ops {
namespace {

constexpr Index kStagingBytes = 4 * kMiB;
constexpr std::size_t kStagingBuffers = 8;
constexpr std::size_t kDownloadsAhead = 3;
constexpr Index kRepackBytes = 32 * kMiB;
// The copy engine pays for each row. Below this it is quicker to send one run and let a kernel place the rows.
constexpr Index kLongRowBytes = 32 * kKiB;

// The next buffer of the ring. Touching it on the host waits for its last transfer.
Matrix staging_for(const Matrix& piece, Type type) {
    thread_local std::array<std::shared_ptr<Block>, kStagingBuffers> ring;
    thread_local std::size_t turn = 0;
    std::shared_ptr<Block>& block = ring[turn++ % ring.size()];
    if (!block) block = allocate_pinned(kStagingBytes, Fill::none);
    return {kHost, block, type, piece.nrow(), piece.ncol(), piece.ncol()};
}

template <class Visit>
void for_pieces(const Matrix& dst, const Matrix& src, Index max_elements, Visit visit) {
    const Index cols = std::min(dst.ncol(), max_elements);
    const Index rows = max_elements / cols;
    for (Index i = 0; i < dst.nrow(); i += rows) {
        for (Index j = 0; j < dst.ncol(); j += cols) {
            const auto piece = [&](const Matrix& m) {
                return m.rows(i, std::min(i + rows, m.nrow())).cols(j, std::min(j + cols, m.ncol()));
            };
            visit(piece(dst), piece(src));
        }
    }
}

// Queues a copy between pinned memory and a GPU, in the pinned matrix's type.
void cross_link(const Matrix& dst, const Matrix& src) {
    const Matrix& pinned = dst.device().is_host() ? dst : src;
    const Matrix& remote = dst.device().is_host() ? src : dst;
    const Type wire = pinned.type();
    const bool repacking_pays =
        pinned.contiguous() && !remote.contiguous() && pinned.ncol() * size_of(wire) < kLongRowBytes;
    if (remote.type() == wire && !repacking_pays) return gpu().transfer(dst, src);

    for_pieces(dst, src, kRepackBytes / size_of(wire), [&](const Matrix& to, const Matrix& from) {
        const Matrix packed = Matrix::packed(remote.device(), wire, to.nrow(), to.ncol());
        if (from.device().is_host()) {
            gpu().transfer(packed, from);
            copy(to, packed);
        } else {
            copy(packed, from);
            gpu().transfer(to, packed);
        }
    });
}

// Between types of one size the host's is sent, which leaves the converting to the GPU.
Type wire_type(const Matrix& host, const Matrix& remote) {
    return size_of(remote.type()) < size_of(host.type()) ? remote.type() : host.type();
}

}  // namespace

void upload(const Matrix& dst, const Matrix& src) {
    const Type wire = wire_type(src, dst);
    if (src.block()->pinned() && src.type() == wire) return cross_link(dst, src);

    for_pieces(dst, src, kStagingBytes / size_of(wire), [&](const Matrix& to, const Matrix& from) {
        const Matrix staging = staging_for(from, wire);
        copy(staging, from);
        cross_link(to, staging);
    });
}

void download(const Matrix& dst, const Matrix& src) {
    const Type wire = wire_type(dst, src);
    if (dst.block()->pinned() && dst.type() == wire) return cross_link(dst, src);

    std::deque<std::pair<Matrix, Matrix>> in_flight;
    const auto unpack_until = [&](std::size_t left) {
        for (; in_flight.size() > left; in_flight.pop_front()) copy(in_flight.front().first, in_flight.front().second);
    };
    for_pieces(dst, src, kStagingBytes / size_of(wire), [&](const Matrix& to, const Matrix& from) {
        cross_link(in_flight.emplace_back(to, staging_for(to, wire)).second, from);
        unpack_until(kDownloadsAhead);
    });
    unpack_until(0);
}

}  // namespace nerv::ops
