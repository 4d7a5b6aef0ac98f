// Attention of a few queries to many keys, as in a step of a decoder. Its time is that of reading the keys and the
// values. A block takes one head of one query through a share of them, and a second kernel joins the shares.
#include "cuda/attention.cuh"
#include "cuda/group.cuh"

namespace nerv::cuda::attention {
namespace {

// The keys and values that a thread asks for before it uses any.
constexpr int kAhead = 4;
constexpr int kBlocksPerMultiprocessor = 3;
constexpr float kLowest = std::numeric_limits<float>::lowest();

// For each head of each query, and each share: the weighted sum of the values, then the largest score, and then the
// sum of the weights, which are relative to that score.
struct Shares {
    float* data;
    int count, width;

    __device__ float* own(int share) const { return data + (Index{blockIdx.x} * count + share) * (width + 2); }
};

__device__ void deliver(const Attention& kernel, int col, float sum, float top, float total) {
    kernel.out.set(own_number(kernel), own_head(kernel) * kernel.width() + col, total == 0 ? 0 : sum / total);
    if (col == 0) kernel.log_sums.row<float>(own_number(kernel))[own_head(kernel)] = total == 0 ? 0 : top + logf(total);
}

// As rows of k.
__device__ Span own_keys(const Pairings& pairings, int row, int shares) {
    const auto has_begun = [&](int utterance) { return Pairings::start(pairings.queries, utterance) <= row; };
    const Pairing pairing = pairings[last_utterance(pairings.count(), has_begun)];
    const int query = row - pairing.query_row;
    const Span all = Span{0, pairing.queries}.holds(query) ? pairing.keys_of(query) : Span{};
    const int each = (all.size() + shares - 1) / shares;
    const int first = all.first + static_cast<int>(blockIdx.y) * each;
    return {pairing.key_row + first, pairing.key_row + min(first + each, all.stop)};
}

// Each key is read by a team of neighbouring threads, a pack for each.
template <class T>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    attend_to_share(const __grid_constant__ Attention kernel, const Shares shares, const int team_size) {
    constexpr int kSize = kPackSize<T>;
    // As words, since taking them apart would make a thread wait for each load before it issues the next.
    using Piece = uint4;
    const auto element = [](const Piece& piece, int c) { return widen(std::bit_cast<Pack<T, kSize>>(piece).at[c]); };
    __shared__ float of_team[kThreads * kSize];
    const auto thread = static_cast<int>(threadIdx.x);
    const int teams = kThreads / team_size;
    const int team = thread / team_size;
    const bool has_piece = thread % team_size * kSize < shares.width;
    const int col = own_head(kernel) * shares.width + thread % team_size * kSize;
    const auto piece_of = [&](const View& m, int row, bool exists) {
        return exists && has_piece ? *reinterpret_cast<const Piece*>(m.row<T>(row) + col) : Piece{};
    };
    await_previous_kernel();

    const Piece query = piece_of(kernel.q, own_number(kernel), true);
    const Span keys = own_keys(kernel.pairings, own_number(kernel), shares.count);
    float sums[kSize] = {};
    float top = kLowest;
    float total = 0;
    for (int first = keys.first; first < keys.stop; first += kAhead * teams) {
        Piece k[kAhead];
        Piece v[kAhead];
        float scores[kAhead] = {};
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            const int key = first + n * teams + team;
            k[n] = piece_of(kernel.k, key, key < keys.stop);
            v[n] = piece_of(kernel.v, key, key < keys.stop);
        }
#pragma unroll
        for (int n = 0; n < kAhead * kSize; ++n)
            scores[n / kSize] += element(query, n % kSize) * element(k[n / kSize], n % kSize);
        for (unsigned distance = team_size / 2; distance > 0; distance /= 2) {
#pragma unroll
            for (float& score : scores) score += from_partner(score, distance);
        }
        const float earlier = top;
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            scores[n] = first + n * teams + team < keys.stop ? scores[n] * static_cast<float>(kernel.scale) : -INFINITY;
            top = fmaxf(top, scores[n]);
        }
        const float shrinking = expf(earlier - top);
        total *= shrinking;
#pragma unroll
        for (float& sum : sums) sum *= shrinking;
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            const float weight = expf(scores[n] - top);
            total += weight;
#pragma unroll
            for (int c = 0; c < kSize; ++c) sums[c] += weight * element(v[n], c);
        }
    }

    const float highest = across_group(top, [](float a, float b) { return fmaxf(a, b); });
    const float shrinking = expf(top - highest);
#pragma unroll
    for (int c = 0; c < kSize; ++c) of_team[thread * kSize + c] = sums[c] * shrinking;
    total = across_group(thread % team_size == 0 ? total * shrinking : 0, [](float a, float b) { return a + b; });
    if (thread >= shares.width) return;
    float sum = 0;
#pragma unroll 8
    for (int other = 0; other < teams; ++other) sum += of_team[other * team_size * kSize + thread];
    if (shares.count == 1) return deliver(kernel, thread, sum, highest, total);
    float* share = shares.own(static_cast<int>(blockIdx.y));
    share[thread] = sum;
    if (thread > 0) return;
    share[shares.width] = highest;
    share[shares.width + 1] = total;
}

// There are at most kWarp shares, so each lane weighs one.
__global__ void join_shares(const __grid_constant__ Attention kernel, const Shares shares) {
    await_previous_kernel();
    const auto lane = static_cast<int>(threadIdx.x);
    const int col = min(static_cast<int>(blockIdx.y) * kWarp + lane, shares.width - 1);
    float sums[kWarp];
#pragma unroll
    for (int share = 0; share < kWarp; ++share) sums[share] = share < shares.count ? shares.own(share)[col] : 0;
    const float top = lane < shares.count ? shares.own(lane)[shares.width] : kLowest;
    const float own_total = lane < shares.count ? shares.own(lane)[shares.width + 1] : 0;
    const float highest = across_group(top, [](float a, float b) { return fmaxf(a, b); });
    const float shrinking = expf(top - highest);
    const float total = across_group(own_total * shrinking, [](float a, float b) { return a + b; });
    float sum = 0;
#pragma unroll
    for (int share = 0; share < kWarp; ++share) sum += sums[share] * __shfl_sync(~0U, shrinking, share);
    if (col % kWarp == lane) deliver(kernel, col, sum, highest, total);
}

template <class T>
bool try_in(const Attention& kernel) {
    const int packs = kernel.width() / kPackSize<T>;
    const std::uint32_t alignments = kernel.q.alignment() | kernel.k.alignment() | kernel.v.alignment();
    if (kernel.width() % kPackSize<T> != 0 || packs > kWarp || alignments % 16 != 0) return false;
    const auto team_size = static_cast<int>(std::bit_ceil(static_cast<unsigned>(packs)));
    const unsigned blocks = blocks_of_heads(kernel, kernel.q.nrow);
    const Index turns = kernel.k.nrow / kernel.pairings.count() / (kAhead * kThreads / team_size);
    const Index wanted = std::min<Index>(turns, kBlocksPerMultiprocessor * multiprocessor_count() / blocks);
    const auto count = static_cast<unsigned>(std::clamp<Index>(wanted, 1, kWarp));
    const BriefScratch<float> room(count > 1 ? Index{blocks} * count * (kernel.width() + 2) : 0);
    const Shares shares{room.get(), static_cast<int>(count), kernel.width()};
    start_early(attend_to_share<T>, {{blocks, count}, kThreads}, kernel, shares, team_size);
    if (count > 1) start_early(join_shares, {{blocks, blocks_for(kernel.width(), kWarp)}, kWarp}, kernel, shares);
    return true;
}

}  // namespace

bool try_for_few_queries(const Attention& kernel) {
    constexpr Index kFew = 8;
    const Index queries = kernel.q.nrow;
    const Index utterances = kernel.pairings.count();
    if (!kernel.may_split_keys || queries > kFew * utterances || kernel.k.nrow < kFew * queries ||
        kernel.distances.are_given() || kernel.width() != kernel.value_width()) {
        return false;
    }
    // Tensor cores read an utterance's keys once for all its queries, but need a block for each multiprocessor.
    if (queries > utterances && utterances * kernel.heads >= multiprocessor_count() && try_on_tensor_cores(kernel))
        return true;
    if (kernel.q.type == Type::BFloat16) return try_in<BFloat16>(kernel);
    return kernel.q.type == Type::Float && try_in<float>(kernel);
}

}  // namespace nerv::cuda::attention
