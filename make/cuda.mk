# The CUDA module: machine code for the local GPU, or else for sm_90, with PTX for later ones.

NVIDIA_SMI ?= nvidia-smi
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(lastword $(NVCC)))))..)
LOCAL_ARCHS := $(sort $(addprefix sm_,$(subst .,,$(shell $(NVIDIA_SMI) --query-gpu=compute_cap --format=csv,noheader \
               2>/dev/null | grep -E '^[0-9]+\.[0-9]$$'))))
KNOWN_ARCHS := $(shell $(NVCC) --list-gpu-code)
HAS_GPU := $(LOCAL_ARCHS)
CUDA_ARCH ?= $(or $(filter $(KNOWN_ARCHS),$(LOCAL_ARCHS)),sm_90)

COMMA := ,
# Warning 445 is a false alarm on every `[]<class T>() {}`.
NVCC_FLAGS = -std=c++20 -O2 --expt-relaxed-constexpr -diag-suppress=445 -Imatrix -Xcompiler=-fPIC,-fvisibility=hidden \
             $(foreach number,$(CUDA_ARCH:sm_%=%),-gencode arch=compute_$(number),code=[sm_$(number),compute_$(number)])
# Warpgroup products need code that runs on Hopper alone. Later GPUs still get the portable PTX.
HOPPER_FLAGS = $(patsubst arch=compute_90$(COMMA)%,arch=compute_90a$(COMMA)code=sm_90a -gencode \
               arch=compute_90$(COMMA)code=compute_90,$(NVCC_FLAGS))
# Naming /usr/include would break the C++ library's own search of it.
CUDA_INCLUDES := $(if $(filter-out /usr,$(CUDA_ROOT)),-isystem $(CUDA_ROOT)/include)
CUDA_LIBS := -L$(CUDA_ROOT)/lib64 -Wl,-rpath,$(CUDA_ROOT)/lib64 -lcublasLt -lcudart_static -lrt -ldl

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
