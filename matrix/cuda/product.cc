// Products through cuBLASLt. It is column-major, so it is asked for the transpose: c' = op(b)' op(a)'.
#include "kernels/product.h"

#include <cublasLt.h>

#include <array>
#include <map>
#include <utility>

#include "core/kernel.h"
#include "cuda/device/architecture.h"
#include "cuda/device/graph.h"
#include "kernels/layout.h"

namespace nerv::cuda {
namespace {

using kernels::Product;

void check_blas(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed: ", cublasLtGetStatusString(status));
}

cublasLtHandle_t library() {
    thread_local std::map<int, cublasLtHandle_t> handles;
    cublasLtHandle_t& handle = handles[active_device().gpu];
    if (handle == nullptr) check_blas(cublasLtCreate(&handle));
    return handle;
}

cudaDataType data_type(Type type) {
    if (type == Type::Half) return CUDA_R_16F;
    if (type == Type::BFloat16) return CUDA_R_16BF;
    return type == Type::Float ? CUDA_R_32F : CUDA_R_64F;
}

cublasComputeType_t compute_type(const Product& p) {
    if (p.a.type == Type::Double) return CUBLAS_COMPUTE_64F;
    if (p.a.type != Type::Float || p.precision == Precision::fp32) return CUBLAS_COMPUTE_32F;
    // Asking for bf16 permits tf32, which takes Float factors as they are.
    return CUBLAS_COMPUTE_32F_FAST_TF32;
}

// The descriptors and the algorithm for one kind of product. The library's heuristic chooses, so runs repeat.
class Plan {
public:
    explicit Plan(const Product& p) {
        check_blas(
            cublasLtMatmulDescInit(&operation_, compute_type(p), p.c.type == Type::Double ? CUDA_R_64F : CUDA_R_32F));
        set_transposed(CUBLASLT_MATMUL_DESC_TRANSA, p.transpose_b);
        set_transposed(CUBLASLT_MATMUL_DESC_TRANSB, p.transpose_a);
        describe(&first_, p.b);
        describe(&second_, p.a);
        describe(&result_, p.c);

        cublasLtMatmulPreferenceOpaque_t preference;
        check_blas(cublasLtMatmulPreferenceInit(&preference));
        const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
            check_blas(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof(value)));
        };
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CudaStream::kWorkspaceBytes);
        // Partial sums must not be rounded to a 16-bit output type on the way.
        prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p.b.alignment());
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p.a.alignment());
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p.c.alignment());
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p.c.alignment());

        int found = 0;
        check_blas(cublasLtMatmulAlgoGetHeuristic(library(), &operation_, &first_, &second_, &result_, &result_,
                                                  &preference, 1, &choice_, &found));
        if (found == 0) fail("cuBLAS has no kernel for this product");
    }

    template <class Scalar>
    void run(const Product& p) {
        const auto alpha = convert<Scalar>(p.alpha);
        const auto beta = convert<Scalar>(p.beta);
        CudaStream& stream = *current_stream(active_device());
        check_blas(cublasLtMatmul(library(), &operation_, &alpha, p.b.data, &first_, p.a.data, &second_, &beta,
                                  p.c.data, &result_, p.c.data, &result_, &choice_.algo, stream.workspace(),
                                  CudaStream::kWorkspaceBytes, stream.get()));
    }

private:
    static void describe(cublasLtMatrixLayout_t layout, const View& view) {
        check_blas(cublasLtMatrixLayoutInit(layout, data_type(view.type), view.ncol, view.nrow, view.stride));
    }

    void set_transposed(cublasLtMatmulDescAttributes_t attribute, bool transposed) {
        const cublasOperation_t value = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
        check_blas(cublasLtMatmulDescSetAttribute(&operation_, attribute, &value, sizeof(value)));
    }

    cublasLtMatmulDescOpaque_t operation_{};
    cublasLtMatrixLayoutOpaque_t first_{}, second_{}, result_{};
    cublasLtMatmulHeuristicResult_t choice_{};
};

Plan& plan_for(const Product& p) {
    constexpr std::size_t kMaxPlans = 4096;
    using Key = std::array<Index, 14>;
    thread_local std::map<Key, Plan> plans;
    const Key key{active_device().gpu,
                  static_cast<Index>(p.c.type),
                  static_cast<Index>(p.a.type),
                  compute_type(p),
                  (p.transpose_a ? 1 : 0) + (p.transpose_b ? 2 : 0),
                  p.c.nrow,
                  p.c.ncol,
                  p.depth(),
                  p.a.stride,
                  p.b.stride,
                  p.c.stride,
                  p.a.alignment(),
                  p.b.alignment(),
                  p.c.alignment()};
    if (plans.size() >= kMaxPlans) plans.clear();
    return plans.try_emplace(key, p).first->second;
}

// Before Ampere there are no tensor cores for BFloat16, and cuBLAS refuses some of its products. The product of two
// BFloat16 numbers is exact in float, so only the order of the sums differs.
void product_in_float(const Product& p) {
    constexpr Index kRowUnit = 4;
    constexpr Index kAlignment = 256;
    const auto bytes_of = [](const View& view) {
        const Index bytes = view.nrow * round_up(view.ncol, kRowUnit) * size_of(Type::Float);
        return view.type == Type::Float ? 0 : round_up(bytes, kAlignment);
    };
    const Index bytes = bytes_of(p.a) + bytes_of(p.b) + bytes_of(p.c);
    Recording* recording = current_recording();
    const auto block = recording != nullptr ? recording->passing_block(*current_stream(active_device()), bytes)
                                            : allocate(active_device(), bytes, Fill::none);
    std::byte* next = block->data();
    const auto widened = [&](const View& view, bool is_read) {
        if (view.type == Type::Float) return view;
        const View wide{std::exchange(next, next + bytes_of(view)), view.nrow, view.ncol,
                        round_up(view.ncol, kRowUnit)};
        if (is_read) launch(active_device(), kernels::Copy{wide, view});
        return wide;
    };
    Product wide = p;
    wide.precision = Precision::fp32;
    wide.a = widened(p.a, true);
    wide.b = widened(p.b, true);
    wide.c = widened(p.c, p.beta != 0);
    plan_for(wide).run<float>(wide);
    if (p.c.type != Type::Float) launch(active_device(), kernels::Copy{p.c, wide.c});
}

void product(const Product& p) {
    constexpr int kAmpere = 80;
    if (p.a.type == Type::BFloat16 && usable_architecture() < kAmpere) return product_in_float(p);
    p.c.type == Type::Double ? plan_for(p).run<double>(p) : plan_for(p).run<float>(p);
}

const CudaKernels kRegistered(product);

}  // namespace
}  // namespace nerv::cuda
