// A kernel cannot raise an error, and the host must not wait to ask. So a kernel that meets a bad index leaves a note
// in host memory, and the next wait raises it.
#pragma once

#include "kernels/indices.h"

namespace nerv::cuda {

struct Fault {
    int claimed;
    int ready;
    const char* op;
    double value;
    Index place;
    Index limit;
};

/// The note, at an address that both sides can use.
Fault* fault_note();

/// Raises the note once, if there is one. Call it after a wait.
void raise_pending_fault();

#ifdef __CUDACC__
/// `indices[place]`. A bad index gives -1, and the first is noted.
__device__ inline Index checked(const kernels::Indices& indices, Index place, Fault* note) {
    const Index index = indices[place];
    if (index < 0 && atomicCAS(&note->claimed, 0, 1) == 0) {
        note->op = indices.op;
        note->value = indices.value(place);
        note->place = place;
        note->limit = indices.limit;
        __threadfence_system();
        note->ready = 1;
    }
    return index;
}
#endif

}  // namespace nerv::cuda
