#include "host/products/amx.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "host/targets.h"

namespace nerv::host {

#ifdef __x86_64__
namespace {

// The operand of ldtilecfg.
struct Shapes {
    std::uint8_t palette = 1;
    std::array<std::uint8_t, 15> reserved{};
    std::array<std::uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<std::uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};

// These are written out, since g++ 12's intrinsics do not declare the memory that they read.
template <int kTile>
void load(const float* cells, Index stride) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(cells), "r"(stride), "i"(kTile) : "memory");
}

// This load leaves the first cache to the strip, which is read again.
template <int kTile>
void load_once(const float* cells, Index stride) {
    asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" : : "r"(cells), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
void store(void* sums) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(sums), "r"(kPanelWidth), "i"(kTile) : "memory");
}

template <Type kType, int kSums, int kRows, int kWeights>
void add_product() {
    if constexpr (kType == Type::Byte) {  // NOLINT(bugprone-branch-clone): it does not compare the instructions
        asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
    } else {
        asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kRows), "i"(kWeights));
    }
}

// Tiles 0 to 3 hold sums, 4 and 5 the strip's upper and lower rows, and 6 and 7 weights.
template <Type kType>
void sum_as(float* sums, const Strip& strip, const float* slab) {
    const Index depth = cell_rows(kType, strip.depth);
    const bool has_lower = strip.nrow > kTileSide;
    for (Index col = 0; col < kPanelWidth; col += 2 * kTileSide) {
        asm volatile("tilezero %tmm0; tilezero %tmm1; tilezero %tmm2; tilezero %tmm3");
        for (Index k = 0; k < depth; k += kTileSide) {
            const float* weights = slab + k * kPanelWidth + col;
            load<4>(&strip.values[0][k], Strip::kStride);
            load_once<6>(weights, kPanelWidth);
            add_product<kType, 0, 4, 6>();
            load_once<7>(weights + kTileSide, kPanelWidth);
            add_product<kType, 1, 4, 7>();
            if (!has_lower) continue;
            load<5>(&strip.values[kTileSide][k], Strip::kStride);
            add_product<kType, 2, 5, 6>();
            add_product<kType, 3, 5, 7>();
        }
        store<0>(sums + col);
        store<1>(sums + col + kTileSide);
        if (!has_lower) continue;
        store<2>(sums + kTileSide * kPanelWidth + col);
        store<3>(sums + kTileSide * kPanelWidth + col + kTileSide);
    }
}

bool is_permitted() {
    constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM, which older headers lack
    constexpr int kTileData = 18;
    static const bool kGranted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
    return kGranted;
}

}  // namespace

bool uses_amx(Type type) {
    return weights_in_cell(type) > 1 && instruction_set() == InstructionSet::amx && is_permitted();
}

AmxScope::AmxScope(bool wanted) : wanted_(wanted) {
    static constexpr Shapes kWhole;
    if (wanted_) asm volatile("ldtilecfg %0" : : "m"(kWhole));
}

AmxScope::~AmxScope() {
    if (wanted_) asm volatile("tilerelease");
}

void sum_on_amx(float* sums, const Strip& strip, const View& slab) {
    const auto sum = slab.type == Type::Byte ? sum_as<Type::Byte> : sum_as<Type::BFloat16>;
    sum(sums, strip, static_cast<const float*>(slab.data));
}
#else
bool uses_amx(Type /*type*/) { return false; }
AmxScope::AmxScope(bool wanted) : wanted_(wanted) {}
AmxScope::~AmxScope() = default;
void sum_on_amx(float* /*sums*/, const Strip& /*strip*/, const View& /*slab*/) {}
#endif

}  // namespace nerv::host
