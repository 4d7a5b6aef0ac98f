# Style and types. clang-tidy runs once for each source, so that a second `make lint` rechecks only what has changed.

CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
LINT_TOOLS ?= $(BUILD)/lint-tools
lint_tool = $(or $(shell command -v $(1)),$(LINT_TOOLS)/bin/$(1))

C_FILES = $(shell find $(wildcard matrix embed examples spec bench fuzz) -regex '.*\.\(c\|cc\|cu\|h\|cuh\)')
LUA_FILES = nerv $(wildcard lua spec examples bench)
TIDY_SOURCES = $(filter %.c %.cc %.cu,$(if $(NVCC),$(C_FILES),$(filter-out $(CUDA_SOURCES) spec/cuda/%,$(C_FILES))))
TIDY_FLAGS = $(INCLUDES) -Iembed -idirafter $(shell $(CXX) -print-file-name=include) \
             $(CUDA_INCLUDES) $(CAIRO_INCLUDES) $(MPI_INCLUDES)
TIDY_FLAGS.c = -std=c99
# One instruction set is enough to check.
TIDY_FLAGS.cc = -std=c++20 -fopenmp -march=haswell -maes -DHWY_COMPILE_ONLY_STATIC
TIDY_FLAGS.cu = -std=c++20 -x cuda --cuda-host-only -nocudalib --cuda-path=$(CUDA_ROOT) \
                -isystem $(CUDA_TARGET)/include/cccl -Wno-unknown-cuda-version

.PHONY: lint-lua lint-scripts lint-format lint-tidy format
lint:
	@make/packages install build lint
	@make/lint-tools $(LINT_TOOLS)
	@$(MAKE) --keep-going lint-lua lint-scripts lint-format lint-tidy

lint-lua:
	luacheck --quiet .
	$(call lint_tool,stylua) --check $(LUA_FILES)
	$(call lint_tool,lua-language-server) --check lua --checklevel=Warning --configpath=$(CURDIR)/.luarc.json \
	    --logpath=$(abspath $(BUILD))/lua-check --metapath=$(abspath $(BUILD))/lua-check/meta

lint-scripts:
	shellcheck .ci/run make/install make/packages make/lint-tools examples/prepare_an4.sh
	$(call lint_tool,ruff) check --no-cache --quiet --line-length 120 --extend-select B,I,UP spec bench

lint-format:
	@echo "$(CLANG_FORMAT) --dry-run"; $(CLANG_FORMAT) --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_SOURCES:%=$(BUILD)/tidy/%.ok)

# Only a compiler of clang-tidy's own version can precompile headers for it.
TIDY_PRELUDES := $(patsubst %,$(BUILD)/tidy/prelude%.pch,.cc $(if $(NVCC),.cu))
$(TIDY_PRELUDES): $(BUILD)/tidy/prelude%.pch: $(PRELUDE) make/lint.mk
	@mkdir -p $(@D)
	@$(subst clang-tidy,clang++,$(CLANG_TIDY)) -x c++ $(TIDY_FLAGS) $(TIDY_FLAGS$*) -fsyntax-only \
	    -fpch-instantiate-templates -Xclang -emit-pch -Xclang -o -Xclang $@ $<

$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h %.cuh,$(C_FILES)) $(TIDY_PRELUDES)
	@echo "$(CLANG_TIDY) $<"; mkdir -p $(@D)
	@$(CLANG_TIDY) --quiet $< -- $(TIDY_FLAGS) $(TIDY_FLAGS$(suffix $<)) \
	    $(addprefix -include-pch ,$(filter %$(suffix $<).pch,$(TIDY_PRELUDES))) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

format:
	$(CLANG_FORMAT) -i $(C_FILES)
	$(call lint_tool,stylua) $(LUA_FILES)
