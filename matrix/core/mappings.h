// Memory for large host matrices. Fresh pages take longer to fault in than most ops take to fill them, so a loop that
// makes and drops results of one size gets the old ones. Any other request first unmaps those, and so they never add
// to the peak.
#pragma once

#include "core/storage.h"

namespace nerv {

/// Null if the system refuses.
void* take_mapping(Index bytes, Fill fill);
void drop_mapping(void* data, Index bytes);

/// Whether this much address space is left.
bool can_map(Index bytes);

/// The bytes of all the mappings ever taken.
Index mapped_so_far();

}  // namespace nerv
