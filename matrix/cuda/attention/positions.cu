#include "cuda/attention/blocks.cuh"

namespace nerv::cuda::attention {
namespace {

using kernels::Rotate;

constexpr int kRowsPerBlock = kThreads / kWarp;

template <class T, class C>
__device__ void find_turn(int position, int pair, int width, C& cos, C& sin) {
    if constexpr (sizeof(T) == 2) {
        const QuickTurn turn(position, QuickTurn::rate(pair, width));
        cos = turn.cos;
        sin = turn.sin;
    } else {
        const double turns = position * kernels::angular_rate(pair, width) * (0.5 * std::numbers::inv_pi);
        const auto halves = static_cast<C>(2 * (turns - rint(turns)));
        if constexpr (sizeof(T) == 4) sincospif(halves, &sin, &cos);
        if constexpr (sizeof(T) == 8) sincospi(halves, &sin, &cos);
    }
}

// Some columns of a row, with their bias.
template <class T, int kSize>
struct Biased {
    using C = Compute<T>;
    Pack<C, kSize> values;

    __device__ Biased(const Rotate& kernel, Index row, int col) {
        const auto given = Pack<T, kSize>::load(kernel.in.row<T>(row) + col, WholePack{});
        values = kernel.bias.data != nullptr ? Pack<C, kSize>::load(kernel.bias.row<C>(0) + col, WholePack{})
                                             : Pack<C, kSize>{};
#pragma unroll
        for (int k = 0; k < kSize; ++k) values.at[k] += convert<C>(given.at[k]);
    }

    __device__ void store(const Rotate& kernel, Index row, int col, bool is_tail) const {
        Pack<T, kSize> result;
#pragma unroll
        for (int k = 0; k < kSize; ++k) result.at[k] = convert<T>(is_tail ? C{0} : values.at[k]);
        result.store(kernel.out.row<T>(row) + col, WholePack{});
    }
};

// A warp takes a row. All its heads share the angles.
template <class T, int kSize>
__global__ void rotate_rows(const Rotate kernel) {
    using C = Compute<T>;
    extern __shared__ __align__(64) std::byte room[];
    await_previous_kernel();
    const auto lane = static_cast<int>(threadIdx.x % kWarp);
    const auto row = static_cast<int>(thread_number() / kWarp);
    if (row >= kernel.in.nrow) return;
    const Pairings& pairings = kernel.pairings;
    const Pairing pairing = pairings[last_utterance(
        pairings.count(), [&](int utterance) { return Pairings::start(pairings.queries, utterance) <= row; })];
    const int position = (kernel.is_inverse ? -1 : 1) * (row - pairing.query_row + pairing.shift);
    const int half = kernel.width / 2;
    C* cosines = reinterpret_cast<C*>(room) + threadIdx.x / kWarp * kernel.width;
    C* sines = cosines + half;
    for (int pair = lane; pair < half; pair += kWarp)
        find_turn<T>(position, pair, kernel.width, cosines[pair], sines[pair]);
    for (int col = kernel.turned + lane * kSize; col < kernel.in.ncol; col += kWarp * kSize) {
        Biased<T, kSize>(kernel, row, col).store(kernel, row, col, pairing.is_tail);
    }
    __syncwarp();
    for (int place = lane * kSize; place < kernel.turned / 2; place += kWarp * kSize) {
        const int pair = place % half;
        const int col = 2 * place - pair;
        Biased<T, kSize> low(kernel, row, col);
        Biased<T, kSize> high(kernel, row, col + half);
        const auto cos = Pack<C, kSize>::load(cosines + pair, WholePack{});
        const auto sin = Pack<C, kSize>::load(sines + pair, WholePack{});
#pragma unroll
        for (int k = 0; k < kSize; ++k) {
            const C a = low.values.at[k];
            const C b = high.values.at[k];
            low.values.at[k] = a * cos.at[k] - b * sin.at[k];
            high.values.at[k] = b * cos.at[k] + a * sin.at[k];
        }
        low.store(kernel, row, col, pairing.is_tail);
        high.store(kernel, row, col + half, pairing.is_tail);
    }
}

void rotate(const Rotate& kernel) {
    if (kernel.in.nrow == 0) return;
    with_floating(kernel.in.type, [&]<class T>() {
        constexpr int kSize = kPackSize<T>;
        const bool is_aligned =
            std::min({kernel.in.alignment(), kernel.out.alignment(), kernel.bias.alignment() / 2}) >= 16;
        const bool has_packs = is_aligned && kernel.width / 2 % kSize == 0 && kernel.in.ncol % kSize == 0;
        const Index bytes = Index{kRowsPerBlock} * kernel.width * Index{sizeof(Compute<T>)};
        start_early(has_packs ? rotate_rows<T, kSize> : rotate_rows<T, 1>,
                    {blocks_for(kernel.in.nrow, kRowsPerBlock), kThreads, bytes}, kernel);
    });
}

__global__ void write_sinusoids(const kernels::Sinusoids kernel) {
    const Index pairs = kernel.out.ncol / 2;
    const Index row = thread_number() / pairs;
    if (row < kernel.out.nrow) kernel.write(row, static_cast<int>(thread_number() % pairs));
}

void sinusoids(const kernels::Sinusoids& kernel) { start_each(write_sinusoids, kernel.out.size() / 2, kernel); }

const CudaKernels kRegistered(rotate, sinusoids);

}  // namespace
}  // namespace nerv::cuda::attention
