// Loads and launches the kernels that jit/ compiles. The module does not link to the driver, so its functions are
// looked up.
#include <cuda.h>

#include <future>
#include <map>
#include <mutex>
#include <semaphore>
#include <thread>

#include "core/library.h"
#include "cuda/device/architecture.h"
#include "cuda/device/brief_scratch.h"
#include "cuda/device/tensor_map.h"
#include "cuda/early.cuh"
#include "jit/arguments.h"
#include "jit/compiler.h"
#include "jit/source.h"

namespace nerv::cuda {
namespace {

using jit::Panel;
using kernels::Chain;
using kernels::Instruction;

static_assert(std::extent_v<decltype(jit::Arguments::operands)> == Chain::kMaxOperands);
static_assert(std::extent_v<decltype(jit::Arguments::constants)> == Chain::kMaxConstants);
static_assert(std::extent_v<decltype(jit::Arguments::masks)> == Chain::kMaxMasks);

#define NERV_DRIVER(name, ...)                                                                          \
    [&] {                                                                                               \
        static auto* const call = SharedLibrary("libcuda.so.1").function<decltype(name)>(#name);        \
        if (const CUresult status = call(__VA_ARGS__)) fail(#name " failed with status ", int{status}); \
    }()

// One source on one GPU. It is compiled on a thread of its own, and loaded when it is first launched.
class Kernel {
public:
    Kernel(const std::string& source, int target, int shared_bytes)
        : starts_early_(kStartsEarly && may_start_early() && target >= jit::kHopper),
          shared_bytes_(shared_bytes),
          code_(std::async(std::launch::async, compile, source, target)) {}

    static Kernel& of(const Chain& chain, jit::Variant variant) {
        static std::mutex mutex;
        static std::map<std::pair<int, std::string>, Kernel> all;
        const std::string source = jit::source_of(chain, variant);
        const int shared_bytes = variant.multiplies ? Panel::kSharedBytes : 0;
        const std::scoped_lock lock(mutex);
        return all.try_emplace({active_device().gpu, source}, source, device_architecture(), shared_bytes)
            .first->second;
    }

    CUfunction function() {
        std::call_once(loaded_, [this] {
            CUmodule module = nullptr;
            NERV_DRIVER(cuModuleLoadData, &module, code_.get().data());
            NERV_DRIVER(cuModuleGetFunction, &function_, module, jit::kKernelName);
            NERV_DRIVER(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes_);
        });
        return function_;
    }

    void start(dim3 grid, dim3 block, void** parameters) {
        CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
        early.value.programmaticStreamSerializationAllowed = 1;
        const CUlaunchConfig config{.gridDimX = grid.x,
                                    .gridDimY = grid.y,
                                    .gridDimZ = 1,
                                    .blockDimX = block.x,
                                    .blockDimY = block.y,
                                    .blockDimZ = 1,
                                    .sharedMemBytes = static_cast<unsigned>(shared_bytes_),
                                    .hStream = active_stream(),
                                    .attrs = &early,
                                    .numAttrs = starts_early_ ? 1U : 0U};
        NERV_DRIVER(cuLaunchKernelEx, &config, function(), parameters, nullptr);
    }

private:
    static std::string compile(const std::string& source, int target) {
        static std::counting_semaphore<> cores(std::max(1U, std::thread::hardware_concurrency()));
        cores.acquire();
        const std::shared_ptr<void> turn(nullptr, [](void*) { cores.release(); });
        return jit::compile(source, target);
    }

    bool starts_early_;
    int shared_bytes_;
    std::shared_future<std::string> code_;
    std::once_flag loaded_;
    CUfunction function_ = nullptr;
};

struct Prepared {
    Device device;
    Kernel* variants[2][2] = {};  ///< each is compiled only if some run needs it
};

Kernel& kernel_for(const Chain& chain, jit::Variant variant) {
    if (!chain.compiled || static_cast<const Prepared*>(chain.compiled.get())->device != active_device())
        chain.compiled = std::make_shared<Prepared>(active_device());
    Kernel*& kernel = static_cast<Prepared*>(chain.compiled.get())->variants[variant.is_aligned][variant.multiplies];
    if (kernel == nullptr) kernel = &Kernel::of(chain, variant);
    return *kernel;
}

// A narrower product would leave most of a panel empty. The panels of a wider one would not share the GPU evenly.
bool can_multiply(Index depth, Index ncol) {
    return depth > 0 && depth <= Panel::kMaxDepth && ncol >= Panel::kCols / 2 && ncol <= 32 * Panel::kCols &&
           device_architecture() == jit::kHopper && usable_architecture() == jit::kHopper;
}

void prepare_chain(const kernels::PrepareChain& kernel) {
    const Chain& chain = kernel.chain;
    kernel_for(chain, {.multiplies = chain.product && can_multiply(chain.product->depth, chain.ncol)});
}

constexpr unsigned kSummingRows = 32;

struct PartialSums {
    const void* data;
    Index nrow, ncol;
    void* results[Chain::kMaxOperands];
};

// A block adds up some columns of one sum, in a fixed order.
template <class C>
__global__ void finish_sums(const __grid_constant__ PartialSums sums) {
    __shared__ double of_thread[kSummingRows][kWarp];
    await_previous_kernel();
    const Index col = Index{blockIdx.x} * kWarp + threadIdx.x;
    const C* terms = static_cast<const C*>(sums.data) + blockIdx.y * sums.nrow * sums.ncol + col;
    double total = 0;
#pragma unroll 8
    for (Index i = threadIdx.y; i < (col < sums.ncol ? sums.nrow : 0); i += kSummingRows) total += terms[i * sums.ncol];
    of_thread[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y > 0 || col >= sums.ncol) return;
    for (unsigned y = 1; y < kSummingRows; ++y) total += of_thread[y][threadIdx.x];
    static_cast<C*>(sums.results[blockIdx.y])[col] = static_cast<C>(total);
}

jit::Arguments arguments_for(const kernels::RunChain& kernel) {
    const Chain& chain = kernel.chain;
    jit::Arguments arguments{kernel.nrow, chain.ncol, kernel.live_rows, nullptr, true};
    for (std::size_t k = 0; k < kernel.operands.size(); ++k) {
        arguments.operands[k] = {kernel.operands[k].data, kernel.operands[k].stride, kernel.operands[k].ncol};
    }
    for (const Instruction& step : chain.instructions) {
        const bool moves_packs =
            step.kind == Instruction::load || step.kind == Instruction::take || step.kind == Instruction::store;
        if (step.kind == Instruction::take) arguments.operands[step.slot].extent = kernel.operands[step.slot].nrow;
        if (moves_packs && step.by_col && kernel.operands[step.slot].alignment() < 16) arguments.is_aligned = false;
    }
    std::ranges::copy(chain.constants, arguments.constants);
    std::ranges::copy(kernel.masks, arguments.masks);
    return arguments;
}

// How a kernel's blocks cover a chain.
struct Blocks {
    dim3 threads;
    Index rows;       ///< that one takes at a time
    Index across;     ///< side by side
    Index most_down;  ///< beyond which they take several turns
};

Blocks panels_for(const Chain& chain) {
    const Index across = round_up(ceil_div(chain.ncol, Panel::kCols), Panel::kCluster);
    return {{Panel::kAcross, Panel::kDown}, Panel::kGroupRows, across, multiprocessor_count() / across};
}

Blocks blocks_of(const Chain& chain, Kernel& code) {
    // Each block of a chain without sums goes through a few rows at most, so that none is left to finish alone.
    const Index waves = chain.count(Instruction::store_column_sums) == 0 ? 8 : 1;
    const jit::Geometry geometry(chain);
    int resident = 0;
    NERV_DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, &resident, code.function(),
                static_cast<int>(geometry.across * geometry.down), 0);
    const Index wave = Index{resident} * multiprocessor_count() / geometry.tiles;
    return {{geometry.across, geometry.down}, geometry.down, geometry.tiles, waves * wave};
}

void run_chain(const kernels::RunChain& kernel) {
    const Chain& chain = kernel.chain;
    jit::Arguments arguments = arguments_for(kernel);
    Kernel& code = kernel_for(chain, {arguments.is_aligned, kernel.multiplies});
    const Blocks blocks = kernel.multiplies ? panels_for(chain) : blocks_of(chain, code);

    const Index sum_count = chain.count(Instruction::store_column_sums);
    const Index bytes_in_row = sum_count * chain.ncol * size_of(chain.type);
    const Index most = std::min(blocks.most_down, CudaStream::kWorkspaceBytes / std::max<Index>(bytes_in_row, 1));
    const Index rows_of_blocks = std::max<Index>(std::min(ceil_div(kernel.nrow, blocks.rows), most), 1);
    const BriefScratch<std::byte> room(rows_of_blocks * bytes_in_row);
    arguments.partial_sums = sum_count > 0 ? room.get() : nullptr;

    CUtensorMap a;
    CUtensorMap b;
    if (kernel.multiplies && chain.product) {
        a = tensor_map(kernel.operands[chain.product->a_slot], {Panel::kGroupRows, Panel::kSlab, true});
        b = tensor_map(kernel.operands[chain.product->b_slot], {Panel::kSlab, Panel::kSlab, true});
    }
    void* parameters[] = {&arguments, &a, &b};
    code.start({blocks_for(rows_of_blocks, 1), blocks_for(blocks.across, 1)}, blocks.threads, parameters);
    if (sum_count == 0) return;

    PartialSums sums{arguments.partial_sums, rows_of_blocks, chain.ncol};
    for (void** result = sums.results; const Instruction& step : chain.instructions) {
        if (step.kind == Instruction::store_column_sums) *result++ = kernel.operands[step.slot].data;
    }
    start_early(chain.type == Type::Double ? finish_sums<double> : finish_sums<float>,
                {{blocks_for(chain.ncol, kWarp), static_cast<unsigned>(sum_count)}, {kWarp, kSummingRows}}, sums);
}

void can_run_chains(const kernels::CanRunChains& kernel) { *kernel.answer = jit::can_compile(device_architecture()); }

void can_chain_product(const kernels::CanChainProduct& kernel) {
    *kernel.answer = can_multiply(kernel.depth, kernel.ncol);
}

const CudaKernels kRegistered(run_chain, prepare_chain, can_run_chains, can_chain_product);

}  // namespace
}  // namespace nerv::cuda
