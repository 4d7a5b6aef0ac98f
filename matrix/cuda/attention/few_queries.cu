// Attention of a few queries to many keys, as in a step of a decoder. Its time is that of reading the keys and the
// values. A block takes one head of one query through a share of them, and a second kernel joins the shares.
#include <bit>

#include "cuda/attention/blocks.cuh"
#include "cuda/group.cuh"

namespace nerv::cuda::attention {
namespace {

// The keys and values that a thread asks for before it uses any.
constexpr int kAhead = 4;
constexpr int kWarps = kThreads / kWarp;
constexpr int kBlocksPerMultiprocessor = 3;
constexpr float kLowest = std::numeric_limits<float>::lowest();

// For each head of each query, and each share: the weighted sum of the values, then the largest score, and then the
// sum of the weights, which are relative to that score.
struct Shares {
    float* data;
    int count, width;

    __device__ int stride() const { return width + 2; }
    __device__ float* own() const { return settled(data + Index{blockIdx.x} * count * stride()); }
};

// Where one column of a head's result goes.
template <class T>
struct Destination {
    T* out;
    float* log_sum;  ///< none but for the first column

    __device__ Destination(const Attention& kernel, int col)
        : out(settled(kernel.out.row<T>(own_number(kernel)) + own_head(kernel) * kernel.width() + col)),
          log_sum(settled(col == 0 ? kernel.log_sums.row<float>(own_number(kernel)) + own_head(kernel) : nullptr)) {}

    __device__ void deliver(float sum, float top, float total) const {
        *out = convert<T>(total == 0 ? 0 : __fdividef(sum, total));
        if (log_sum != nullptr) *log_sum = total == 0 ? 0 : top + __logf(total);
    }
};

// The rows of k that a block reads. A warp finds them before the previous kernel has ended, and checks them afterwards.
class OwnKeys {
public:
    __device__ OwnKeys(const Attention& kernel, int shares) {
        const Pairings& pairings = kernel.pairings;
        const int row = own_number(kernel);
        utterance_ =
            last_utterance(pairings.count(), [&](int k) { return Pairings::start(pairings.queries, k) <= row; });
        bound_ = bound_now(pairings);
        const auto of_lane = [&](int lane) { return __shfl_sync(~0U, bound_, lane); };
        const Pairing pairing = pairings.of_rows(utterance_, {of_lane(0), of_lane(1)}, {of_lane(2), of_lane(3)});
        const int query = row - pairing.query_row;
        has_query_ = Span{0, pairing.queries}.holds(query);
        const Span all = has_query_ ? pairing.keys_of(query) : Span{};
        const int each = (all.size() + shares - 1) / shares;
        const int first = all.first + static_cast<int>(blockIdx.y) * each;
        rows = {pairing.key_row + first, pairing.key_row + min(first + each, all.stop)};
    }

    __device__ bool still_holds(const Pairings& pairings) const {
        return __all_sync(~0U, static_cast<int>(has_query_ && bound_ == bound_now(pairings))) != 0;
    }

    Span rows;

private:
    // Four neighbouring lanes have the two ends of the utterance's queries, and those of its keys.
    __device__ int bound_now(const Pairings& pairings) const {
        const Lengths side = threadIdx.x % 4 < 2 ? pairings.queries : pairings.keys;
        return Pairings::start(side, utterance_ + static_cast<int>(threadIdx.x % 2));
    }

    int utterance_, bound_;
    bool has_query_;
};

// As words, since taking them apart would make a thread wait for each load before it issues the next.
using Piece = uint4;

// A softmax's weighted sum of one piece of the values, so far.
template <class T>
struct RunningSum {
    static constexpr int kSize = kPackSize<T>;

    float sums[kSize];
    float top, total;

    static __device__ float element(const Piece& piece, int c) {
        return widen(std::bit_cast<Pack<T, kSize>>(piece).at[c]);
    }

    __device__ void raise_top(float higher) {
        const float shrinking = __expf(top - higher);
        top = higher;
        total *= shrinking;
#pragma unroll
        for (float& sum : sums) sum *= shrinking;
    }

    __device__ void add(const float (&scores)[kAhead], const Piece (&values)[kAhead]) {
        float highest = top;
#pragma unroll
        for (const float score : scores) highest = fmaxf(highest, score);
        raise_top(highest);
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            const float weight = __expf(scores[n] - top);
            total += weight;
#pragma unroll
            for (int c = 0; c < kSize; ++c) sums[c] += weight * element(values[n], c);
        }
    }

    __device__ void join_teams_of_warp(int team_size) {
        float highest = top;
        for (int step = team_size; step < kWarp; step *= 2) highest = fmaxf(highest, from_partner(highest, step));
        raise_top(highest);
        for (int step = team_size; step < kWarp; step *= 2) {
            total += from_partner(total, step);
#pragma unroll
            for (float& sum : sums) sum += from_partner(sum, step);
        }
    }
};

// Each key is read by a team of neighbouring threads, a piece for each. While a block waits for its query, it has every
// `spacing`-th turn of its teams fetched into the L2 cache. Keys are read once, so they are the first to leave that.
template <class T, int kTeamSize>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    attend_to_share(const __grid_constant__ Attention kernel, const Shares shares, const int spacing) {
    constexpr int kSize = kPackSize<T>;
    constexpr int kTeams = kThreads / kTeamSize;
    using Sum = RunningSum<T>;
    __shared__ Sum of_warp[kWarps][kTeamSize];
    const auto thread = static_cast<int>(threadIdx.x);
    const int team = thread / kTeamSize;
    const bool has_piece = thread % kTeamSize * kSize < shares.width;
    const int col = own_head(kernel) * shares.width + thread % kTeamSize * kSize;
    const T* query_at = settled(kernel.q.row<T>(own_number(kernel)) + col);
    const Destination<T> destination(kernel, thread);
    float* share = settled(shares.own() + blockIdx.y * shares.stride());
    OwnKeys keys(kernel, shares.count);
    for (int key = keys.rows.first + team; has_piece && key < keys.rows.stop; key += spacing * kTeams) {
        prefetch(kernel.k.row<T>(key) + col);
        prefetch(kernel.v.row<T>(key) + col);
    }
    await_previous_kernel();

    const Piece query = has_piece ? *reinterpret_cast<const Piece*>(query_at) : Piece{};
    if (!keys.still_holds(kernel.pairings)) [[unlikely]]
        keys = OwnKeys(kernel, shares.count);
    const T* key_at = kernel.k.row<T>(keys.rows.first + team) + col;
    const T* value_at = kernel.v.row<T>(keys.rows.first + team) + col;
    const auto scale = static_cast<float>(kernel.scale);
    Sum running{.top = kLowest};
    for (int left = keys.rows.size(); left > 0; left -= kAhead * kTeams) {
        Piece k[kAhead] = {};
        Piece v[kAhead] = {};
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            if (has_piece && n * kTeams + team < left) {
                k[n] = __ldcs(reinterpret_cast<const Piece*>(key_at));
                v[n] = __ldcs(reinterpret_cast<const Piece*>(value_at));
            }
            key_at += kTeams * kernel.k.stride;
            value_at += kTeams * kernel.v.stride;
        }
        float scores[kAhead] = {};
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
#pragma unroll
            for (int c = 0; c < kSize; ++c) scores[n] += Sum::element(query, c) * Sum::element(k[n], c);
#pragma unroll
            for (int step = kTeamSize / 2; step > 0; step /= 2) scores[n] += from_partner(scores[n], step);
            scores[n] = n * kTeams + team < left ? scores[n] * scale : -INFINITY;
        }
        running.add(scores, v);
    }

    running.join_teams_of_warp(kTeamSize);
    if (thread % kWarp < kTeamSize) of_warp[thread / kWarp][thread % kWarp] = running;
    __syncthreads();
    if (thread >= shares.width) return;
    float top = kLowest;
#pragma unroll
    for (const auto& other : of_warp) top = fmaxf(top, other[0].top);
    float sum = 0;
    float total = 0;
#pragma unroll
    for (const auto& other : of_warp) {
        const float weight = __expf(other[0].top - top);
        total += weight * other[0].total;
        sum += weight * other[thread / kSize].sums[thread % kSize];
    }
    if (shares.count == 1) return destination.deliver(sum, top, total);
    share[thread] = sum;
    if (thread > 0) return;
    share[shares.width] = top;
    share[shares.width + 1] = total;
}

// A group takes one column, and each of its lanes a share.
template <class T>
__global__ void join_shares(const __grid_constant__ Attention kernel, const Shares shares) {
    const auto col = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
    const bool exists = static_cast<int>(threadIdx.x) < shares.count && col < shares.width;
    const float* share = settled(shares.own() + threadIdx.x * shares.stride());
    const Destination<T> destination(kernel, col);
    await_previous_kernel();
    float sum = exists ? share[col] : 0;
    const float top = exists ? share[shares.width] : kLowest;
    float total = exists ? share[shares.width + 1] : 0;
    const float highest = across_group(top, [](float a, float b) { return fmaxf(a, b); });
    const float weight = __expf(top - highest);
    sum *= weight;
    total *= weight;
    for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
        sum += from_partner(sum, step);
        total += from_partner(total, step);
    }
    if (threadIdx.x == 0 && exists) destination.deliver(sum, highest, total);
}

template <class T>
bool try_in(const Attention& kernel) {
    const int packs = kernel.width() / kPackSize<T>;
    const std::uint32_t alignments = kernel.q.alignment() | kernel.k.alignment() | kernel.v.alignment();
    if (kernel.width() % kPackSize<T> != 0 || packs > kWarp || alignments % 16 != 0) return false;
    const int team_size = static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(packs, 8))));
    const unsigned blocks = blocks_of_heads(kernel, kernel.q.nrow);
    const Index turns = kernel.k.nrow / kernel.pairings.count() / (kAhead * kThreads / team_size);
    const Index wanted = std::min<Index>(turns, kBlocksPerMultiprocessor * multiprocessor_count() / blocks);
    const auto count = static_cast<unsigned>(std::clamp<Index>(wanted, 1, kWarp));
    const BriefScratch<float> room(count > 1 ? Index{blocks} * count * (kernel.width() + 2) : 0);
    const Shares shares{room.get(), static_cast<int>(count), kernel.width()};
    const Index cached = device_limit(cudaDevAttrL2CacheSize) / 3;
    const Index bytes = 2 * kernel.k.size() * Index{sizeof(T)};
    const auto spacing = static_cast<int>(std::min<Index>(ceil_div(bytes, cached), 1 << 16));
    auto attend = team_size == 8 ? attend_to_share<T, 8> : attend_to_share<T, 16>;
    if (team_size == kWarp) attend = attend_to_share<T, kWarp>;
    start_early(attend, {{blocks, count}, kThreads}, kernel, shares, spacing);
    if (count == 1) return true;
    const dim3 block = block_of_groups(count, kWarp);
    start_early(join_shares<T>, {{blocks, blocks_for(kernel.width(), block.y)}, block}, kernel, shares);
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
