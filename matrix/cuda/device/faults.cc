#include "cuda/device/faults.h"

#include <atomic>

#include "cuda/device/runtime.h"

namespace nerv::cuda {
namespace {

std::atomic<Fault*> allocated{nullptr};

}  // namespace

Fault* fault_note() {
    static Fault* const note = [] {
        void* memory = nullptr;
        check(cudaHostAlloc(&memory, sizeof(Fault), cudaHostAllocMapped | cudaHostAllocPortable));
        return allocated = new (memory) Fault{};
    }();
    return note;
}

void raise_pending_fault() {
    Fault* note = allocated;
    if (note == nullptr || std::atomic_ref(note->ready).load() == 0) return;
    // The rest of the kernel, or others like it, may still be running, and would write the note again.
    check(cudaDeviceSynchronize());
    const Fault fault = *note;
    *note = {};
    fail("an earlier ", fault.op,
         " on the GPU skipped a row: ", kernels::describe_bad_index(fault.value, fault.place, fault.limit));
}

}  // namespace nerv::cuda
