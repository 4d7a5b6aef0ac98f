// A block works out kRows rows of a few outputs, and its warps share the depth. Four neighbouring lanes, a quad, read
// neighbouring runs of one output's weights, and of two rows of x. A sum does not depend on the order of its terms, so
// the runs go to the tensor cores as they lie.
#include "kernels/few_rows.h"

#include "cuda/brief_scratch.h"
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
// The fewest have a thread for each result of a tile.
constexpr int kFewestWarps = kRows * kQuads / kWarp;
constexpr int kMostWarps = 16;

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

// A block takes a row, and a thread one run of it.
template <class T>
__global__ void normalize_rows(const __grid_constant__ FewRowsAffine kernel, const View out) {
    const auto add = [](float a, float b) { return a + b; };
    const auto row = static_cast<int>(blockIdx.x);
    const auto col = static_cast<int>(threadIdx.x) * kRun;
    const auto ncol = static_cast<float>(out.ncol);
    if (row == 0) {
        prefetch(kernel.gain, sizeof(float), 0, 1);
        prefetch(kernel.shift, sizeof(float), 0, 1);
    }
    await_previous_kernel();
    const Run<float> x = run_at<float>(kernel.x, row, col);
    const Run<float> gain = run_at<float>(kernel.gain, 0, col);
    const Run<float> shift = run_at<float>(kernel.shift, 0, col);
    float sum = 0;
#pragma unroll
    for (int k = 0; k < kRun; ++k) sum += element<float>(x, k);
    const float mean = across_group(sum, add) / ncol;
    float squares = 0;
#pragma unroll
    for (int k = 0; k < kRun; ++k) squares += (element<float>(x, k) - mean) * (element<float>(x, k) - mean);
    const float scale = rsqrtf(across_group(col < out.ncol ? squares : 0, add) / ncol + kernel.epsilon);
    Pack<T, kRun> rounded;
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
        const float normal = (element<float>(x, k) - mean) * scale;
        rounded.at[k] = convert<T>(normal * element<float>(gain, k) + element<float>(shift, k));
    }
    if (col < out.ncol) *reinterpret_cast<Run<T>*>(out.row<T>(row) + col) = std::bit_cast<Run<T>>(rounded);
}

// One result. All that it needs besides its sum is asked for at the start, since each wait for memory shows.
struct Result {
    int row, col;
    bool exists;
    float bias = 0, earlier = 0;
    int place = -1;

    __device__ __forceinline__ void load(const FewRowsAffine& kernel) {
        if (!exists) return;
        if (kernel.bias.data != nullptr) bias = kernel.bias.row<float>(0)[col];
        if (kernel.cache.ncol > 0) place = kernel.places[row];
        if (kernel.adds_to_out) earlier = get(kernel.out, row, col);
    }

    __device__ __forceinline__ void deliver(const FewRowsAffine& kernel, float sum) const {
        if (!exists) return;
        const float value = (kernel.applies_gelu ? Gelu::apply(sum + bias) : sum + bias) + earlier;
        set(kernel.out, row, col, value);
        const Index cached = col - (kernel.out.ncol - kernel.cache.ncol);
        if (cached >= 0 && place >= 0 && place < kernel.cache.nrow) set(kernel.cache, place, cached, value);
    }

    static __device__ float get(const View& m, Index i, Index j) {
        return m.type == Type::Float ? m.row<float>(i)[j] : widen(m.row<BFloat16>(i)[j]);
    }

    static __device__ void set(const View& m, Index i, Index j, float value) {
        if (m.type == Type::Float) {
            m.row<float>(i)[j] = value;
        } else {
            m.row<BFloat16>(i)[j] = convert<BFloat16>(value);
        }
    }
};

template <class T, int kTiles>
__global__ void __launch_bounds__(kMostWarps* kWarp) multiply_few_rows(const __grid_constant__ FewRowsAffine kernel) {
    __shared__ float of_warp[kMostWarps][kTiles][kRows][kQuads];
    // Neighbouring blocks read the same weights.
    const auto bands = static_cast<unsigned>((kernel.out.nrow + kRows - 1) / kRows);
    const auto first_row = static_cast<int>(blockIdx.x % bands * kRows);
    const auto first_output = static_cast<int>(blockIdx.x / bands * kTiles * kQuads);
    const int rows = min(kRows, static_cast<int>(kernel.out.nrow) - first_row);
    const auto own_row = static_cast<int>(threadIdx.x / kQuads);
    const auto own_col = static_cast<int>(threadIdx.x % kQuads);
    prefetch(kernel.weights, sizeof(T), first_output, kTiles * kQuads);
    if (blockIdx.x == 0) prefetch(kernel.bias, sizeof(float), 0, 1);
    await_previous_kernel();

    Result results[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
        const int col = first_output + tile * kQuads + own_col;
        results[tile] = {first_row + own_row, col, own_row < rows && col < kernel.out.ncol};
        results[tile].load(kernel);
    }
    Sums<T> sums[kTiles];
    for (int first = own_warp() * kWarpDepth; first < kernel.x.ncol; first += warp_count() * kWarpDepth) {
        Run<T> x[kAhead][2];
        Run<T> weights[kAhead][kTiles];
#pragma unroll
        for (int n = 0; n < kAhead * kTiles; ++n) {
            const int output = first_output + n % kTiles * kQuads + own_quad();
            weights[n / kTiles][n % kTiles] = run_at<T>(kernel.weights, output, col_of(first, n / kTiles));
        }
#pragma unroll
        for (int n = 0; n < 2 * kAhead; ++n)
            x[n / 2][n % 2] = run_at<T>(kernel.x, first_row + own_quad() + n % 2 * kQuads, col_of(first, n / 2));
#pragma unroll
        for (int n = 0; n < kAhead * kTiles; ++n)
            sums[n % kTiles].add(x[n / kTiles], weights[n / kTiles][n % kTiles], rows);
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) sums[tile].store(of_warp[own_warp()][tile]);
    __syncthreads();
    if (own_row >= rows) return;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
        float sum = 0;
        for (int warp = 0; warp < warp_count(); ++warp) sum += of_warp[warp][tile][own_row][own_col];
        results[tile].deliver(kernel, sum);
    }
}

template <class T, int kTiles>
void multiply_as(const FewRowsAffine& kernel) {
    const Index blocks = ceil_div(kernel.out.nrow, kRows) * ceil_div(kernel.out.ncol, kTiles * kQuads);
    const Index warps = std::clamp<Index>(ceil_div(kernel.x.ncol, kWarpDepth), kFewestWarps, kMostWarps);
    start_early(multiply_few_rows<T, kTiles>, {blocks_for(blocks, 1), static_cast<unsigned>(warps * kWarp)}, kernel);
}

// Normalizing within the product takes longer than a kernel of its own does, since every block must do it.
template <class T, int kMostTiles>
void run_as(FewRowsAffine kernel) {
    const bool normalizes = kernel.gain.data != nullptr;
    const BriefScratch<T> room(normalizes ? kernel.x.size() : 0);
    if (normalizes) {
        const View rounded{room.get(), kernel.x.nrow, kernel.x.ncol, kernel.x.ncol, kernel.weights.type};
        const auto threads = static_cast<unsigned>(round_up(rounded.ncol / kRun, kWarp));
        start_early(normalize_rows<T>, {blocks_for(rounded.nrow, 1), threads}, kernel, rounded);
        kernel.x = rounded;
    }
    // Each block reads its rows of x anew.
    const Index tiles = ceil_div(kernel.out.nrow, kRows) * ceil_div(kernel.out.ncol, kQuads);
    const bool is_wide = tiles > kMostTiles * multiprocessor_count();
    is_wide ? multiply_as<T, kMostTiles>(kernel) : multiply_as<T, 1>(kernel);
}

void few_rows_affine(const FewRowsAffine& kernel) {
    kernel.weights.type == Type::Float ? run_as<float, 1>(kernel) : run_as<BFloat16, 3>(kernel);
}

const CudaKernels kRegistered(few_rows_affine);

}  // namespace
}  // namespace nerv::cuda
