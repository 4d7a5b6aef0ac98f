// Products of rounded factors on Intel's AMX, whose registers are tiles of 16 x 16 cells.
#pragma once

#include "host/products/panel_kernels.h"

namespace nerv::host {

/// Whether slabs of this type are multiplied on AMX. That takes Linux's permission, which is asked on first need.
bool uses_amx(Type type);

/// Keeps the tiles of this thread set up, if they are `wanted`.
class AmxScope {
public:
    explicit AmxScope(bool wanted);
    ~AmxScope();
    AmxScope(const AmxScope&) = delete;
    AmxScope& operator=(const AmxScope&) = delete;

private:
    bool wanted_;
};

/// Writes the sums of a rounded strip times a slab of BFloat16, or of Byte, whose sums are integers. `sums` has
/// `kAmxStripRows` rows of `kPanelWidth`, and those beyond the strip's get any values.
void sum_on_amx(float* sums, const Strip& strip, const View& slab);

}  // namespace nerv::host
