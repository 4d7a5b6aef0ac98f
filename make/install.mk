# Installing, and the source archive. make/install knows where each file goes.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^return "\(.*\)"/\1/p' lua/nerv/version.lua)
ARCHIVE := $(BUILD)/nerv-$(VERSION).tar.gz

.PHONY: install install-rock uninstall dist
install install-rock: all

# Through the environment, a path may hold spaces and quotes.
install install-rock uninstall: export NERV_PREFIX = $(PREFIX)
install install-rock uninstall: export NERV_DESTDIR = $(DESTDIR)
install install-rock uninstall:
	@make/install $@ $(BUILD) $(VERSION)

dist:
	@test -e .git || { echo "make dist packs the last commit, so it needs a git checkout." >&2; exit 1; }
	@git diff --quiet HEAD || echo "The archive leaves out the changes that are not committed." >&2
	@mkdir -p $(BUILD)
	git archive --prefix=nerv-$(VERSION)/ --output=$(ARCHIVE) HEAD
