# libnerv.so holds everything that runs on the host. nerv_native.so binds it to Lua, and libnerv_cuda.so is loaded
# when a script first uses the GPU.

CXXFLAGS ?= -O2
PACKAGES := libhwy sndfile soxr zlib libutf8proc
MULTIARCH := $(shell $(CXX) -print-multiarch 2>/dev/null)

# Where both builds of OpenBLAS are installed the pthread one is the default, but only this one shares our threads.
OPENBLAS_LIB := $(wildcard /usr/lib/$(MULTIARCH)/openblas-openmp)
ifneq ($(OPENBLAS_LIB),)
BLAS_CFLAGS ?= -isystem /usr/include/$(MULTIARCH)/openblas-openmp
BLAS_LIBS ?= -Wl,-rpath,$(OPENBLAS_LIB)
else
PACKAGES += openblas
endif

package_flags = $(patsubst -I%,-isystem %,$(shell pkg-config $(1) 2>/dev/null))
# It loads on first use, by a name that differs between distributions.
LIBZIP := $(shell objdump -p "$$(pkg-config --variable=libdir libzip 2>/dev/null)/libzip.so" 2>/dev/null | sed -n 's/ *SONAME *//p')
INCLUDES := -Imatrix $(BLAS_CFLAGS) $(call package_flags,--cflags $(PACKAGES) libzip luajit) -DNERV_LIBZIP=\"$(LIBZIP)\"
HOST_LIBS := $(BLAS_LIBS) $(call package_flags,--libs $(PACKAGES)) -ldl
CAIRO_INCLUDES := $(call package_flags,--cflags pangocairo)
WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-psabi

ifdef SANITIZE
CXXFLAGS := -Og -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-omit-frame-pointer
# One instruction set, because the sanitizers make each take minutes to compile.
CXXFLAGS += -DHWY_COMPILE_ONLY_STATIC $(if $(filter x86_64-%,$(MULTIARCH)),-march=haswell -maes)
SPEC_ENV := LD_PRELOAD="$(shell $(CXX) -print-file-name=libasan.so) $(shell $(CXX) -print-file-name=libstdc++.so)" \
            ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 NERV_SANITIZED=1
# Only the kernels run for long enough to repay optimizing, which doubles the time to compile.
$(BUILD)/obj/matrix/host/%.o: private CXXFLAGS += -O1
$(BUILD)/obj/matrix/host/%.o: private USE_PRELUDE :=
override NVCC :=
endif

# Highway turns this on for its NEON code by a pragma, which GCC does not apply to implicit constructors.
ifneq ($(filter aarch64-%,$(shell $(CXX) -dumpmachine 2>/dev/null)),)
override CXXFLAGS := -march=armv8-a+crypto $(CXXFLAGS)
endif

COMPILE = $(CXX) -std=c++20 -fPIC -fopenmp -fno-semantic-interposition -fno-math-errno -fno-trapping-math \
          $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CXXFLAGS)
# nodelete: OpenMP's threads and CUDA's outlive the Lua state that loaded us.
LINK = $(CXX) -shared -fopenmp $(CXXFLAGS) $(LDFLAGS) -Wl,-z,nodelete,--as-needed,-rpath,'$$ORIGIN'

objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))
sources_in = $(wildcard $(1)/*.cc $(1)/*/*.cc)
BIND_SOURCES := $(call sources_in,matrix/bind)
EMBED_SOURCES := $(wildcard embed/*.cc)
CUDA_SOURCES := $(wildcard matrix/cuda/*.cu matrix/cuda/*/*.cu) $(call sources_in,matrix/cuda)
MPI_SOURCES := $(wildcard matrix/mpi/*.cc)
MODULES := ffmpeg sentencepiece
MODULE_SOURCES := $(wildcard $(MODULES:%=matrix/%/*.cc))
HOST_SOURCES := $(filter-out $(BIND_SOURCES) $(CUDA_SOURCES) $(MPI_SOURCES) $(MODULE_SOURCES),$(call sources_in,matrix/host) \
                $(filter-out matrix/host/%,$(call sources_in,matrix/*)))

# Rewrites a file only when its text changes, so that new flags or a removed source rebuild what they affect.
remember = mkdir -p $(@D); echo '$(subst ','\'',$(1))' | cmp -s - $@ || echo '$(subst ','\'',$(1))' > $@

.PHONY: host spec-programs always
all: host $(BUILD)/libnerv_embed.so
host: $(BUILD)/nerv_native.so
spec-programs: $(BUILD)/embed-example $(BUILD)/c-api-spec $(BUILD)/stand-in/unknown-processor.so

$(BUILD)/host.flags: always
	@$(if $(NO_PACKAGE_CHECK),,make/packages check build)
	@$(call remember,$(COMPILE))

$(BUILD)/sources.list: always
	@$(call remember,$(HOST_SOURCES) $(BIND_SOURCES) $(CUDA_SOURCES) $(LINK) $(HOST_LIBS))

# The loops in these are written for the compiler to vectorize. Within Highway's targets, g++ would go back to the
# optimization level of the precompiled headers.
VECTORIZED := $(call objects,$(addprefix matrix/host/,copy.cc cumsum.cc random.cc speech/stft.cc))
$(VECTORIZED): private EXTRA_FLAGS := $(if $(SANITIZE),,-O3)
$(VECTORIZED): private USE_PRELUDE :=
$(call objects,$(BIND_SOURCES)): private EXTRA_FLAGS := -fvisibility=hidden
$(call objects,matrix/picture/canvas.cc): private EXTRA_FLAGS := $(CAIRO_INCLUDES)

# The headers that NVRTC compiles are built into this one. Their checksum tells a compiler cache of a change.
JIT_HEADERS := $(addprefix matrix/,jit/prelude.cuh jit/product.cuh jit/arguments.h kernels/draw.h cuda/hopper.cuh \
                                   cuda/math.cuh kernels/elementwise_formulas.h)
$(call objects,matrix/jit/compiler.cc): $(JIT_HEADERS)
$(call objects,matrix/jit/compiler.cc): private EXTRA_FLAGS = -DNERV_CUDA_LIBRARIES='"$(CUDA_ROOT)/lib64"' \
                                        -DNERV_HEADERS_SUM=$(firstword $(shell cat $(JIT_HEADERS) | cksum))

# The standard headers are half the work of compiling most files, so they are compiled once.
PRELUDE := $(BUILD)/prelude.h
USE_PRELUDE := -include $(PRELUDE)
$(PRELUDE): $(BUILD)/host.flags
	@printf '#include <%s>\n' algorithm array atomic bit charconv cmath cstring deque filesystem functional limits map \
	    memory mutex optional span sstream string string_view utility vector > $@
$(PRELUDE).gch: $(PRELUDE)
	@$(COMPILE) -x c++-header $< -o $@

# Not -MMD, which would miss the headers that Highway's own header includes for us.
$(BUILD)/obj/%.cc.o: %.cc $(PRELUDE).gch
	@echo "compile $<"; mkdir -p $(@D)
	@$(COMPILE) $(EXTRA_FLAGS) $(USE_PRELUDE) -MD -MP -c $< -o $@

$(BUILD)/libnerv.so: $(call objects,$(HOST_SOURCES)) $(BUILD)/sources.list
	@echo "link $@"
	@$(LINK) -Wl,-Bsymbolic-functions,-soname,$(@F) $(filter %.o,$^) $(HOST_LIBS) -o $@

$(BUILD)/nerv_native.so: $(call objects,$(BIND_SOURCES)) $(BUILD)/libnerv.so
	@echo "link $@"
	@$(LINK) -Wl,-soname,$(@F) $^ -o $@

# It finds the Lua library through the link beside it.
$(BUILD)/libnerv_embed.so: $(call objects,$(EMBED_SOURCES)) $(BUILD)/nerv_native.so $(BUILD)/libnerv.so
	@echo "link $@"; ln -sfnr lua $(BUILD)/lua
	@$(LINK) -Wl,-soname,$(@F),--no-as-needed $^ $(call package_flags,--libs luajit) -o $@

$(BUILD)/embed-example: examples/embed.c
$(BUILD)/c-api-spec: spec/capi/memory.c
$(BUILD)/embed-example $(BUILD)/c-api-spec: $(BUILD)/libnerv_embed.so
	@echo "compile $(filter %.c,$^)"
	@$(CC) -std=c99 -pedantic $(WARNINGS) $(CXXFLAGS) -Imatrix -Iembed $(filter %.c,$^) \
	    -L$(BUILD) -Wl,-rpath,'$$ORIGIN' -lnerv_embed -lnerv -o $@

$(BUILD)/stand-in/unknown-processor.so: spec/support/unknown_processor.c
	@echo "compile $<"; mkdir -p $(@D)
	@$(CC) -std=c99 -shared -fPIC $(WARNINGS) $< -o $@

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME)/bin/nvcc /usr/local/cuda/bin/nvcc))
ifneq ($(if $(NVCC),$(shell $(NVCC) --version | grep -E 'release ([0-9]|1[01])\.')),)
$(info $(NVCC) is older than CUDA 12, which C++20 needs: building without the GPU)
override NVCC :=
endif
ifneq ($(NVCC),)
include make/cuda.mk
endif
include make/mpi.mk
include make/modules.mk

-include $(patsubst %.o,%.d,$(call objects,$(HOST_SOURCES) $(BIND_SOURCES) $(EMBED_SOURCES) $(CUDA_SOURCES) $(MPI_SOURCES)))
