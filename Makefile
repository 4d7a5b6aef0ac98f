# make          builds nerv, with its CUDA module if nvcc is found
# make demo     trains a digit recogniser on synthetic speech, or on DATA=DIR
# make test     runs the specs
# make install  copies nerv to PREFIX=/usr/local
# make lint     checks style and types
# make bench    times nerv beside PyTorch and JAX
#
# demo, test and lint first install what they need. docs/building.md lists the variables.

BUILD ?= build
MAKEFLAGS += --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += --jobs=$(shell nproc)
endif
.DELETE_ON_ERROR:
.PHONY: all demo test lint bench reference clean

all:

include make/compile.mk
include make/install.mk
include make/lint.mk
-include make/fuzz.mk

export NERV_BUILD := $(abspath $(BUILD))
DATA ?= $(BUILD)/synthetic-digits

# A second make does the building, because flags come from packages that the first may only just have installed.
demo:
	@make/packages install build demo
	@$(MAKE) $(if $(HAS_GPU),all,host)
	@$(if $(filter file,$(origin DATA)),./nerv examples/synthesize_digits.lua "$(DATA)")
	./nerv examples/digits.lua "$(DATA)" --model $(BUILD)/digits.safetensors

test:
	@make/packages install build demo test
	@$(MAKE) all spec-programs
	$(SPEC_ENV) luajit "$$(command -v busted)" $(SPECS)

# Both sides in one run. The peers need python3 with PyTorch, and on a GPU also JAX.
bench: all
	./nerv bench/compare.lua --device $(if $(HAS_GPU),cuda,cpu) $(BENCH)

# From the comments in lua/. A spec fails while it is out of date.
reference: host
	./nerv -e 'require("nerv.native").files.write_bytes("docs/reference.md", require("nerv.help.reference")())'

clean:
	rm -rf $(BUILD)
