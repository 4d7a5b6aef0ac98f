// What mpirun, or srun, says in the environment. Reading it loads nothing.
#pragma once

namespace nerv::dist {

/// How many processes were started together; 1 without a launcher.
int launched_size();

/// This process's number among those on its machine; 0 without a launcher.
int local_rank();

}  // namespace nerv::dist
