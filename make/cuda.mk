# The CUDA module: machine code for the local GPU, or else for sm_90, with PTX for later ones.

NVIDIA_SMI ?= nvidia-smi
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(lastword $(NVCC)))))..)
LOCAL_ARCHS := $(sort $(addprefix sm_,$(subst .,,$(shell $(NVIDIA_SMI) --query-gpu=compute_cap --format=csv,noheader \
               2>/dev/null | grep -E '^[0-9]+\.[0-9]$$'))))
# The kernels need Volta or later.
KNOWN_ARCHS := $(filter-out sm_5% sm_6%,$(shell $(NVCC) --list-gpu-code))
ARCHS_BEFORE_TURING := sm_3% sm_5% sm_6% sm_70 sm_72
DROPPED_ARCHS := $(filter-out $(KNOWN_ARCHS),$(filter $(ARCHS_BEFORE_TURING),$(LOCAL_ARCHS)))
HAS_GPU := $(filter-out $(DROPPED_ARCHS),$(LOCAL_ARCHS))
ifneq ($(if $(CUDA_ARCH)$(filter-out 0,$(MAKELEVEL)),,$(DROPPED_ARCHS)),)
$(info This build will not use the local $(DROPPED_ARCHS) GPU: \
       $(if $(filter sm_7%,$(DROPPED_ARCHS)),set NVCC to that of CUDA 12 which supports it,nerv needs sm_70 or later))
endif
CUDA_ARCH ?= $(or $(filter $(KNOWN_ARCHS),$(LOCAL_ARCHS)),sm_90)

COMMA := ,
# Warning 445 is a false alarm on every `[]<class T>() {}`.
NVCC_OPTIONS := -std=c++20 -O2 --expt-relaxed-constexpr -diag-suppress=445 -Imatrix -Xcompiler=-fPIC,-fvisibility=hidden
NVCC_FLAGS = $(NVCC_OPTIONS) \
             $(foreach number,$(patsubst sm_%,%,$(filter sm_%,$(CUDA_ARCH))),-gencode arch=compute_$(number),code=[sm_$(number),compute_$(number)]) \
             $(foreach ptx,$(filter compute_%,$(CUDA_ARCH)),-gencode arch=$(ptx),code=$(ptx))
# Warpgroup products need code that runs on Hopper alone. Later GPUs still get the portable PTX.
HOPPER_FLAGS = $(patsubst arch=compute_90$(COMMA)%,arch=compute_90a$(COMMA)code=sm_90a -gencode \
               arch=compute_90$(COMMA)code=compute_90,$(NVCC_FLAGS))
# conda keeps the headers and libraries only under targets/, where Arm's servers are called sbsa.
CUDA_TARGET := $(firstword $(wildcard $(CUDA_ROOT)/targets/$(patsubst aarch64,sbsa,$(shell uname -m))-linux) $(CUDA_ROOT))
CUDA_LIB := $(firstword $(wildcard $(CUDA_TARGET)/lib64) $(CUDA_TARGET)/lib)
# Naming /usr/include would break the C++ library's own search of it.
CUDA_INCLUDES := $(if $(filter-out /usr,$(CUDA_TARGET)),-isystem $(CUDA_TARGET)/include)
CUDA_LIBS := -L$(CUDA_LIB) -Wl,-rpath,$(CUDA_LIB) -lcublasLt -lcudart_static -lrt -ldl

all: $(BUILD)/libnerv_cuda.so

$(BUILD)/cuda.flags: always
	@$(call remember,$(NVCC) $(NVCC_FLAGS))

$(call objects,$(filter %.cc,$(CUDA_SOURCES))): private EXTRA_FLAGS := -fvisibility=hidden $(CUDA_INCLUDES)

$(BUILD)/obj/%.cu.o: %.cu $(BUILD)/cuda.flags
	@echo "compile $<"; mkdir -p $(@D)
	@$(NVCC) $(if $(filter %_hopper.cu,$<),$(HOPPER_FLAGS),$(NVCC_FLAGS)) -MMD -MP -c $< -o $@

$(BUILD)/libnerv_cuda.so: $(call objects,$(CUDA_SOURCES)) $(BUILD)/libnerv.so
	@echo "link $@"
	@$(LINK) $^ $(CUDA_LIBS) -o $@

# The module's handling of devices, over a CUDA that is only pretended, for specs of machines that we lack.
spec-programs: $(BUILD)/stand-in/libnerv_cuda.so
$(BUILD)/stand-in/libnerv_cuda.so: spec/cuda/stand_in.cc $(BUILD)/libnerv.so \
    $(call objects,$(patsubst %,matrix/cuda/device/%.cc,faults module pinned pool runtime spares streams))
	@echo "link $@"; mkdir -p $(@D)
	@$(COMPILE) $(CUDA_INCLUDES) -shared $^ -o $@

# Compiles the kernels that differ by architecture for the oldest and the newest GPUs, with warnings as errors.
OTHER_ARCHS ?= $(filter $(KNOWN_ARCHS),sm_75 sm_120)
VARYING_KERNELS = $(shell grep -lE '__CUDA_ARCH|__launch_bounds__|hopper\.cuh' $(filter %.cu,$(CUDA_SOURCES)))

define other_arch
other-archs: $(patsubst %,$(BUILD)/$(1)/%.cubin,$(VARYING_KERNELS))
$(BUILD)/$(1)/%.cubin: % $(call objects,%)
	@echo "compile $$< for $(1)"; mkdir -p $$(@D)
	@$(NVCC) $(NVCC_OPTIONS) -arch=$(1) -Werror all-warnings -cubin $$< -o $$@
endef
.PHONY: other-archs
ifneq ($(filter other-archs,$(MAKECMDGOALS)),)
$(foreach arch,$(OTHER_ARCHS),$(eval $(call other_arch,$(arch))))
endif
