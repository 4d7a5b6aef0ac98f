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
constexpr int kTileSize = kRows * kQuads;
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

__device__ int turn_depth() { return warp_count() * kWarpDepth; }

__device__ float sum_of_quad(float x) {
    x += from_partner(x, 1);
    return x + from_partner(x, 2);
}

// A lane's runs of one row of a factor, for a turn of its warp. They are zeros outside the matrix.
template <class T>
class Reader {
public:
    Reader() = default;

    __device__ __forceinline__ Reader(const View& m, int row) {
        const int col = own_warp() * kWarpDepth + place_in_quad() * kRun;
        at_ = settled(m.row<T>(row) + col);
        left_ = row < m.nrow ? static_cast<int>(m.ncol) - col : 0;
    }

    __device__ __forceinline__ void read(Run<T> (&runs)[kAhead]) {
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
            const int col = n * kQuad * kRun;
            runs[n] =
                col < left_ ? *reinterpret_cast<const Run<T>*>(__builtin_assume_aligned(at_ + col, 16)) : Run<T>{};
        }
        at_ += turn_depth();
        left_ -= turn_depth();
    }

    __device__ __forceinline__ void prefetch_rest() const {
        for (int first = 0; first < left_; first += turn_depth()) {
#pragma unroll
            for (int col = first; col < first + kWarpDepth; col += kQuad * kRun) {
                if (col < left_) prefetch(at_ + col);
            }
        }
    }

private:
    const T* at_;
    int left_;
};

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

// Of some of a row of x.
struct alignas(8) Moments {
    float sum, squares;

    template <class T>
    __device__ __forceinline__ void add(const Run<T>& run) {
#pragma unroll
        for (int k = 0; k < kRun; ++k) {
            sum += element<T>(run, k);
            squares += element<T>(run, k) * element<T>(run, k);
        }
    }
};

// Every thread stores its share. Once the block has met, each can have its row's inverse deviation.
class Deviations {
public:
    template <class T>
    __device__ __forceinline__ void add(const Run<T> (&x)[2]) {
        for (int half = 0; half < 2; ++half) own_[half].add<T>(x[half]);
    }

    __device__ __forceinline__ void store() const {
        for (int half = 0; half < 2; ++half) {
            const Moments of_quad{sum_of_quad(own_[half].sum), sum_of_quad(own_[half].squares)};
            if (place_in_quad() == 0) of_warp(own_warp())[half * kQuads + own_quad()] = of_quad;
        }
    }

    static __device__ __forceinline__ float inverse(const FewRowsAffine& kernel, int row) {
        Moments total{};
#pragma unroll
        for (int warp = 0; warp < kMostWarps; ++warp) {
            const Moments some = warp < warp_count() ? of_warp(warp)[row] : Moments{};
            total = {total.sum + some.sum, total.squares + some.squares};
        }
        const float share = __fdividef(1, static_cast<float>(static_cast<int>(kernel.x.ncol)));
        const float mean = total.sum * share;
        return rsqrtf(fmaxf(total.squares * share - mean * mean, 0) + kernel.epsilon);
    }

private:
    static __device__ Moments* of_warp(int warp) {
        __shared__ Moments all[kMostWarps][kRows];
        return all[warp];
    }

    Moments own_[2] = {};
};

// One result. All that it needs besides its sum is asked for at the start, since each wait for memory shows.
struct Result {
    int row, col;
    bool exists;
    float bias = 0, earlier = 0;
    int place = -1;

    __device__ __forceinline__ void prefetch_bias(const FewRowsAffine& kernel) const {
        if (exists && kernel.bias.data != nullptr) prefetch(kernel.bias.row<float>(0) + col);
    }

    __device__ __forceinline__ void load(const FewRowsAffine& kernel) {
        if (exists && kernel.bias.data != nullptr) bias = kernel.bias.row<float>(0)[col];
        if (exists && kernel.places != nullptr) place = kernel.places[row];
        if (exists && kernel.adds_to_out) earlier = kernel.out.row<float>(row)[col];
    }

    __device__ __forceinline__ void deliver(const FewRowsAffine& kernel, float sum) const {
        const float affine = sum + bias;
        const float value = (kernel.applies_gelu ? Gelu::apply(affine) : affine) + earlier;
        set(kernel.out, row, col, value);
        if (kernel.rounded.data != nullptr) kernel.rounded.row<BFloat16>(row)[col] = convert<BFloat16>(value);
        const Index cached = col - (kernel.out.ncol - kernel.cache.ncol);
        if (place >= 0 && cached >= 0 && place < kernel.cache.nrow) set(kernel.cache, place, cached, value);
    }

    static __device__ void set(const View& m, Index i, Index j, float value) {
        if (m.type == Type::Float) {
            m.row<float>(i)[j] = value;
        } else {
            m.row<BFloat16>(i)[j] = convert<BFloat16>(value);
        }
    }
};

// The bound of one block leaves the compiler registers enough to issue all loads before it waits for any.
template <class T, int kTiles, bool kNormalizes>
__global__ void __launch_bounds__(kMostWarps* kWarp, 1)
    multiply_few_rows(const __grid_constant__ FewRowsAffine kernel) {
    __shared__ float of_warp[kMostWarps][kTiles][kRows][kQuads];
    // Neighbouring blocks read the same weights.
    const auto bands = static_cast<unsigned>((kernel.out.nrow + kRows - 1) / kRows);
    const auto first_row = static_cast<int>(blockIdx.x % bands * kRows);
    const auto first_output = static_cast<int>(blockIdx.x / bands * kTiles * kQuads);
    const int rows = min(kRows, static_cast<int>(kernel.out.nrow) - first_row);
    Reader<T> of_weights[kTiles];
    Run<T> weights[kTiles][kAhead];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
        of_weights[tile] = Reader<T>(kernel.weights, first_output + tile * kQuads + own_quad());
        of_weights[tile].read(weights[tile]);
        of_weights[tile].prefetch_rest();
    }
    Reader<T> of_x[] = {{kernel.x, first_row + own_quad()}, {kernel.x, first_row + kQuads + own_quad()}};
    const auto own_tile = static_cast<int>(threadIdx.x / kTileSize);
    const auto own_row = static_cast<int>(threadIdx.x % kTileSize / kQuads);
    const auto own_col = static_cast<int>(threadIdx.x % kQuads);
    const int output = first_output + own_tile * kQuads + own_col;
    Result result{first_row + own_row, output, own_tile < kTiles && own_row < rows && output < kernel.out.ncol};
    result.prefetch_bias(kernel);
    await_previous_kernel();

    Sums<T> sums[kTiles];
    Deviations deviations;
    result.load(kernel);
    for (auto left = static_cast<int>(kernel.x.ncol);;) {
        Run<T> x[2][kAhead];
        for (int half = 0; half < 2; ++half) of_x[half].read(x[half]);
#pragma unroll
        for (int n = 0; n < kAhead; ++n) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) sums[tile].add({x[0][n], x[1][n]}, weights[tile][n], rows);
            if constexpr (kNormalizes) deviations.add<T>({x[0][n], x[1][n]});
        }
        left -= turn_depth();
        if (left <= 0) break;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) of_weights[tile].read(weights[tile]);
    }
    if constexpr (kNormalizes) deviations.store();
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) sums[tile].store(of_warp[own_warp()][tile]);
    __syncthreads();
    if (!result.exists) return;
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kMostWarps; ++warp)
        sum += warp < warp_count() ? of_warp[warp][own_tile][own_row][own_col] : 0;
    result.deliver(kernel, kNormalizes ? sum * Deviations::inverse(kernel, own_row) : sum);
}

template <class T, int kTiles>
void multiply_as(const FewRowsAffine& kernel) {
    const Index blocks = ceil_div(kernel.out.nrow, kRows) * ceil_div(kernel.out.ncol, kTiles * kQuads);
    // There is a thread for each result.
    const Index warps = std::clamp<Index>(ceil_div(kernel.x.ncol, kWarpDepth), kTiles * kTileSize / kWarp, kMostWarps);
    const auto multiply = kernel.normalizes ? multiply_few_rows<T, kTiles, true> : multiply_few_rows<T, kTiles, false>;
    start_early(multiply, {blocks_for(blocks, 1), static_cast<unsigned>(warps * kWarp)}, kernel);
}

void few_rows_affine(const FewRowsAffine& kernel) {
    if (kernel.weights.type == Type::Float) return multiply_as<float, 1>(kernel);
    // Each block reads its rows of x anew.
    const Index tiles = ceil_div(kernel.out.nrow, kRows) * ceil_div(kernel.out.ncol, kQuads);
    tiles > 2 * multiprocessor_count() ? multiply_as<BFloat16, 2>(kernel) : multiply_as<BFloat16, 1>(kernel);
}

const CudaKernels kRegistered(few_rows_affine);

}  // namespace
}  // namespace nerv::cuda
