#include "dist/launcher.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace nerv::dist {
namespace {

int first_of(std::initializer_list<const char*> names, int least) {
    for (const char* name : names) {
        const char* value = std::getenv(name);
        if (value == nullptr) continue;
        int number = least;
        std::from_chars(value, value + std::strlen(value), number);
        return number < least ? least : number;
    }
    return least;
}

}  // namespace

int launched_size() {
    // Slurm gives every job a count of tasks, but only those that it starts through PMIx can find each other.
    const bool has_pmix = std::getenv("PMIX_RANK") != nullptr;
    return first_of({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", has_pmix ? "SLURM_STEP_NUM_TASKS" : "PMI_SIZE"}, 1);
}

int local_rank() {
    if (launched_size() == 1) return 0;
    return first_of({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}, 0);
}

}  // namespace nerv::dist
