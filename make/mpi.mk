# The MPI module, which is built if an MPI is found, and loaded only under mpirun.

MPI_PACKAGE := $(firstword $(foreach name,mpi-c ompi-c mpich,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))
MPI_CFLAGS ?= $(if $(MPI_PACKAGE),$(call package_flags,--cflags $(MPI_PACKAGE)))
MPI_LIBS ?= $(if $(MPI_PACKAGE),$(call package_flags,--libs $(MPI_PACKAGE)))
# MPI's own C++ classes would need a library of theirs.
MPI_INCLUDES := $(MPI_CFLAGS) -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX

ifneq ($(strip $(MPI_LIBS)),)
host: $(BUILD)/libnerv_mpi.so

$(BUILD)/mpi.flags: always
	@$(call remember,$(MPI_INCLUDES) $(MPI_LIBS))

$(call objects,$(MPI_SOURCES)): private EXTRA_FLAGS := $(MPI_INCLUDES)
$(call objects,$(MPI_SOURCES)): $(BUILD)/mpi.flags

$(BUILD)/libnerv_mpi.so: $(call objects,$(MPI_SOURCES)) $(BUILD)/libnerv.so
	@echo "link $@"
	@$(LINK) $^ $(MPI_LIBS) -o $@
endif
