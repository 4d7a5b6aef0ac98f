// A kernel is a struct of checked arguments. Each back end registers a function that takes it, and an op calls
// `launch(device, Arguments{...})`.
#pragma once

#include <typeinfo>

#include "core/capture.h"
#include "core/device.h"
#include "core/gpu.h"

namespace nerv {

struct KernelSlots {
    void (*host)() = nullptr;
    void (*cuda)() = nullptr;
};

/// Keyed by name, because a template's statics are not shared with a module that is loaded later.
KernelSlots& kernel_slots(const char* name) noexcept;

template <class Arguments>
void launch(Device device, const Arguments& arguments) {
    static const KernelSlots& slots = kernel_slots(typeid(Arguments).name());
    if (device.is_host()) {
        require_not_capturing("an op on a host matrix");
    } else {
        gpu().activate(device);
    }
    reinterpret_cast<void (*)(const Arguments&)>(device.is_host() ? slots.host : slots.cuda)(arguments);
}

/// `const HostKernels kRegistered(softmax, transpose);` at file scope registers each function by its argument.
template <void (*KernelSlots::*kSlot)()>
struct Kernels {
    template <class... Arguments>
    explicit Kernels(void (*... functions)(const Arguments&)) noexcept {
        ((kernel_slots(typeid(Arguments).name()).*kSlot = reinterpret_cast<void (*)()>(functions)), ...);
    }
};

using HostKernels = Kernels<&KernelSlots::host>;
using CudaKernels = Kernels<&KernelSlots::cuda>;

}  // namespace nerv
