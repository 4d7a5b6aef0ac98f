// A block works out kRows rows of a few outputs, and its warps share the depth. Four neighbouring lanes, a quad, read
// neighbouring runs of one output's weights, and of two rows of x. A sum does not depend on the order of its terms, so
// the runs go to the tensor cores as they lie.
#include "kernels/few_rows.h"

#include "cuda/early.cuh"
#include "cuda/group.cuh"
#include "cuda/math.cuh"

namespace nerv::cuda {
namespace {

#include "kernels/elementwise_formulas.h"

using kernels::FewRowsAffine;

constexpr int kRun = FewRowsAffine::kRun;
constexpr int kQuad = 4;
constexpr int kQuads = kWarp / kQuad;
constexpr int kRows = 2 * kQuads;
// The runs of each row that a lane asks for before it uses any.
constexpr int kAhead = 3;
constexpr int kWarpDepth = kAhead * kQuad * kRun;
constexpr int kMostWarps = FewRowsAffine::kMostNormalized / kWarpDepth;

// As words, since taking them apart would make a thread wait for each load before it issues the next.
template <class T>
using Run = Pack<std::uint32_t, kRun * sizeof(T) / 4>;

template <class T>
__device__ __forceinline__ float element(const Run<T>& run, int k) {
    return widen(std::bit_cast<Pack<T, kRun>>(run).at[k]);
}

__device__ int own_warp() { return static_cast<int>(threadIdx.x / kWarp); }
__device__ int own_quad() { return static_cast<int>(threadIdx.x % kWarp / kQuad); }
__device__ int place_in_quad() { return static_cast<int>(threadIdx.x % kQuad); }
__device__ int warp_count() { return static_cast<int>(blockDim.x / kWarp); }

__device__ int col_of(int first, int run) { return first + (run * kQuad + place_in_quad()) * kRun; }

__device__ float sum_of_quad(float x) {
    x += from_partner(x, 1);
    return x + from_partner(x, 2);
}

// Zeros outside the matrix.
template <class T>
__device__ __forceinline__ Run<T> run_at(const View& m, int row, int col) {
    return row < m.nrow && col < m.ncol ? *reinterpret_cast<const Run<T>*>(m.row<T>(row) + col) : Run<T>{};
}

// A hint reads nothing, so it may come before the previous kernel has ended.
__device__ void prefetch(const View& m, int element_bytes, Index first, Index count) {
    constexpr int kLine = 128;
    const auto lines = static_cast<int>((m.ncol * element_bytes + kLine - 1) / kLine);
    const auto total = static_cast<int>(lines * min(count, m.nrow - first));
    for (auto at = static_cast<int>(threadIdx.x); at < total; at += static_cast<int>(blockDim.x)) {
        const Index offset = (first + at / lines) * m.stride * element_bytes + Index{at % lines} * kLine;
        asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const std::byte*>(m.data) + offset));
    }
}

// A warp's sums for kQuads outputs.
template <class T>
struct Sums {
    float of_row[kRows] = {};

    __device__ __forceinline__ void add(const Run<T> (&x)[2], const Run<T>& weights, int rows) {
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            if (i >= rows) break;
#pragma unroll
            for (int k = 0; k < kRun; ++k) {
                const float factor =
                    __shfl_sync(~0U, element<T>(x[i / kQuads], k), i % kQuads * kQuad + place_in_quad());
                of_row[i] += factor * element<T>(weights, k);
            }
        }
    }

    __device__ __forceinline__ void store(float (&out)[kRows][kQuads]) const {
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
            const float sum = sum_of_quad(of_row[i]);
            if (place_in_quad() == 0) out[i][own_quad()] = sum;
        }
    }
};

#if __CUDA_ARCH__ >= 800
template <>
struct Sums<BFloat16> {
    float at[4] = {};

    __device__ __forceinline__ void add(const uint4& a, unsigned b0, unsigned b1) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(at[0]), "+f"(at[1]), "+f"(at[2]), "+f"(at[3])
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
    }

    __device__ __forceinline__ void add(const Run<BFloat16> (&x)[2], const Run<BFloat16>& weights, int /*rows*/) {
        const auto upper = std::bit_cast<uint4>(x[0]);
        const auto lower = std::bit_cast<uint4>(x[1]);
        const auto b = std::bit_cast<uint4>(weights);
        add({upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
        add({upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
    }

    __device__ __forceinline__ void store(float (&out)[kRows][kQuads]) const {
#pragma unroll
        for (int n = 0; n < 4; ++n) out[own_quad() + n / 2 * kQuads][2 * place_in_quad() + n % 2] = at[n];
    }
};
#endif

// A lane's share of a block's rows of x.
template <class T>
struct Share {
    Run<T> runs[kAhead][2];

    __device__ __forceinline__ void load(const View& x, int first_row, int first_col) {
#pragma unroll
        for (int n = 0; n < 2 * kAhead; ++n)
            runs[n / 2][n % 2] = run_at<T>(x, first_row + own_quad() + n % 2 * kQuads, col_of(first_col, n / 2));
    }
};

// The means of `term(element, half)` over the lane's two rows, which the block holds whole.
template <class Term>
__device__ __forceinline__ void find_means(float (&means)[2], float (&room)[kMostWarps][kRows], const Share<float>& x,
                                           int first_col, int ncol, const Term& term) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        float sum = 0;
#pragma unroll
        for (int n = 0; n < kAhead * kRun; ++n) {
            if (col_of(first_col, n / kRun) < ncol) sum += term(element<float>(x.runs[n / kRun][half], n % kRun), half);
        }
        sum = sum_of_quad(sum);
        if (place_in_quad() == 0) room[own_warp()][own_quad() + half * kQuads] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        float sum = 0;
        for (int warp = place_in_quad(); warp < warp_count(); warp += kQuad)
            sum += room[warp][own_quad() + half * kQuads];
        means[half] = sum_of_quad(sum) / static_cast<float>(ncol);
    }
}

template <class T>
__device__ __forceinline__ void load_normalized(Share<T>& out, const FewRowsAffine& kernel, int first_row,
                                                int first_col) {
    __shared__ float room[2][kMostWarps][kRows];
    const auto ncol = static_cast<int>(kernel.x.ncol);
    Share<float> x;
    x.load(kernel.x, first_row, first_col);
    float means[2];
    float variances[2];
    find_means(means, room[0], x, first_col, ncol, [](float value, int /*half*/) { return value; });
    find_means(variances, room[1], x, first_col, ncol,
               [&](float value, int half) { return (value - means[half]) * (value - means[half]); });
#pragma unroll
    for (int run = 0; run < kAhead; ++run) {
        const Run<float> gain = run_at<float>(kernel.gain, 0, col_of(first_col, run));
        const Run<float> shift = run_at<float>(kernel.shift, 0, col_of(first_col, run));
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float scale = rsqrtf(variances[half] + kernel.epsilon);
            Pack<T, kRun> rounded;
#pragma unroll
            for (int k = 0; k < kRun; ++k) {
                const float normal = (element<float>(x.runs[run][half], k) - means[half]) * scale;
                rounded.at[k] = convert<T>(normal * element<float>(gain, k) + element<float>(shift, k));
            }
            out.runs[run][half] = std::bit_cast<Run<T>>(rounded);
        }
    }
}

__device__ void deliver(const FewRowsAffine& kernel, int row, int col, float value) {
    if (kernel.bias.data != nullptr) value += kernel.bias.row<float>(0)[col];
    if (kernel.applies_gelu) value = Gelu::apply(value);
    if (kernel.adds_to_out) value += kernel.out.get<float>(row, col);
    kernel.out.set(row, col, value);
    const Index cached = col - (kernel.out.ncol - kernel.cache.ncol);
    if (cached < 0) return;
    const Index place = kernel.places[row];
    if (place >= 0 && place < kernel.cache.nrow) kernel.cache.set(place, cached, value);
}

template <class T, int kTiles, bool kNormalizes>
__global__ void __launch_bounds__(kMostWarps* kWarp) multiply_few_rows(const __grid_constant__ FewRowsAffine kernel) {
    __shared__ float of_warp[kMostWarps][kTiles][kRows][kQuads];
    // Neighbouring blocks read the same weights.
    const auto bands = static_cast<unsigned>((kernel.out.nrow + kRows - 1) / kRows);
    const auto first_row = static_cast<int>(blockIdx.x % bands * kRows);
    const auto first_output = static_cast<int>(blockIdx.x / bands * kTiles * kQuads);
    const int rows = min(kRows, static_cast<int>(kernel.out.nrow) - first_row);
    prefetch(kernel.weights, sizeof(T), first_output, kTiles * kQuads);
    if (blockIdx.x == 0) {
        prefetch(kernel.gain, sizeof(float), 0, 1);
        prefetch(kernel.shift, sizeof(float), 0, 1);
        prefetch(kernel.bias, sizeof(float), 0, 1);
    }
    await_previous_kernel();

    Sums<T> sums[kTiles];
    for (int first = own_warp() * kWarpDepth; first < kernel.x.ncol; first += warp_count() * kWarpDepth) {
        Share<T> x;
        Run<T> weights[kAhead][kTiles];
#pragma unroll
        for (int n = 0; n < kAhead * kTiles; ++n) {
            const int output = first_output + n % kTiles * kQuads + own_quad();
            weights[n / kTiles][n % kTiles] = run_at<T>(kernel.weights, output, col_of(first, n / kTiles));
        }
        if constexpr (kNormalizes) {
            load_normalized(x, kernel, first_row, first);
        } else {
            x.load(kernel.x, first_row, first);
        }
#pragma unroll
        for (int n = 0; n < kAhead * kTiles; ++n)
            sums[n % kTiles].add(x.runs[n / kTiles], weights[n / kTiles][n % kTiles], rows);
        if (kNormalizes) break;
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) sums[tile].store(of_warp[own_warp()][tile]);
    __syncthreads();

    constexpr int kOutputs = kTiles * kQuads;
    for (auto at = static_cast<int>(threadIdx.x); at < rows * kOutputs; at += static_cast<int>(blockDim.x)) {
        const int row = at / kOutputs;
        const int output = at % kOutputs;
        float sum = 0;
        for (int warp = 0; warp < warp_count(); ++warp) sum += of_warp[warp][output / kQuads][row][output % kQuads];
        if (first_output + output < kernel.out.ncol) deliver(kernel, first_row + row, first_output + output, sum);
    }
}

template <class T, int kTiles, bool kNormalizes>
void multiply_as(const FewRowsAffine& kernel) {
    const Index blocks = ceil_div(kernel.out.nrow, kRows) * ceil_div(kernel.out.ncol, kTiles * kQuads);
    const auto warps = static_cast<unsigned>(std::min<Index>(ceil_div(kernel.x.ncol, kWarpDepth), kMostWarps));
    start_early(multiply_few_rows<T, kTiles, kNormalizes>, {blocks_for(blocks, 1), warps * kWarp}, kernel);
}

void few_rows_affine(const FewRowsAffine& kernel) {
    const bool normalizes = kernel.gain.data != nullptr;
    if (kernel.weights.type == Type::Float)
        return normalizes ? multiply_as<float, 1, true>(kernel) : multiply_as<float, 1, false>(kernel);
    if (!normalizes) return multiply_as<BFloat16, 1, false>(kernel);
    // Each block normalizes its rows anew, so there should be no more blocks than fill the chip.
    const bool is_wide = ceil_div(kernel.out.nrow, kRows) * kernel.out.ncol > kQuads * multiprocessor_count();
    is_wide ? multiply_as<BFloat16, 3, true>(kernel) : multiply_as<BFloat16, 1, true>(kernel);
}

const CudaKernels kRegistered(few_rows_affine);

}  // namespace
}  // namespace nerv::cuda
