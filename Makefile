# make          both programs, in build/bin
# make demo     train a two-layer model and take it apart
# make install  into PREFIX (under DESTDIR); also uninstall, and dist for a source tarball
# make test     the tests; the .mk files in tests/ add the optional checks
#
# BUILD, CC, CFLAGS and LDFLAGS are yours to set. The flags that results depend on are not in them.

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2
WARNINGS := -Wall -Wextra -Wconversion -Wshadow
# No implicit fused multiply-adds: a run must give the same bytes from every compiler and machine.
REQUIRED := -std=c11 -D_XOPEN_SOURCE=700 -I. -pthread -ffp-contract=off -fno-math-errno
LDLIBS := -pthread -lm
COMPILE = $(CC) $(CPPFLAGS) $(CFLAGS) $(REQUIRED) $(WARNINGS) -MMD -MP

ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1)
endif
MAKEFLAGS += --no-print-directory
# `make V=1` shows the commands.
SHOW = $(if $(V),,@echo "  $(1)  $@";)

sources = $(sort $(wildcard $(1)/*.c $(1)/*/*.c))
objects = $(patsubst %.c,$(BUILD)/%.o,$(filter-out %/main.c,$(call sources,$(1))))

TRAIN := $(BUILD)/bin/headlight-train
ANALYZE := $(BUILD)/bin/headlight-analyze
PROGRAMS := $(TRAIN) $(ANALYZE)
COMMON_OBJECTS := $(call objects,common)
TRAIN_OBJECTS := $(call objects,train)
ANALYZE_OBJECTS := $(call objects,analyze)

.PHONY: all demo install uninstall dist clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS)

$(TRAIN): $(BUILD)/train/main.o $(TRAIN_OBJECTS) $(COMMON_OBJECTS)
$(ANALYZE): $(BUILD)/analyze/main.o $(ANALYZE_OBJECTS) $(COMMON_OBJECTS)
$(TRAIN) $(ANALYZE):
	@mkdir -p $(@D)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# Not a plain pattern: the Mac's make 3.81 would prefer that to the tests' own, as the first to match.
PROGRAM_SOURCES := $(foreach folder,common train analyze,$(call sources,$(folder)))
$(PROGRAM_SOURCES:%.c=$(BUILD)/%.o): $(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(call SHOW,cc  ) $(COMPILE) -c -o $@ $<

# A finished run is left alone, so a second `make demo` only analyses.
DEMO ?= runs/induction
demo: $(PROGRAMS)
	$(TRAIN) configs/induction.toml --out "$(DEMO)"
	$(ANALYZE) paths "$(DEMO)"
	$(ANALYZE) circuits "$(DEMO)"
	$(ANALYZE) explain "$(DEMO)"
	$(ANALYZE) report "$(DEMO)" -o "$(DEMO)/report.html"

BIN = $(DESTDIR)$(PREFIX)/bin
SHARE = $(DESTDIR)$(PREFIX)/share/headlight
MAN = $(DESTDIR)$(PREFIX)/share/man/man1
BASH_DIR = $(DESTDIR)$(PREFIX)/share/bash-completion/completions
ZSH_DIR = $(DESTDIR)$(PREFIX)/share/zsh/site-functions
# The folder under PREFIX that this Python imports from, or else one for PYTHONPATH.
PYTHON ?= python3
PYTHON_FOUND = $(shell "$(PYTHON)" common/python/site_folder.py "$(PREFIX)" 2>/dev/null)
PYTHON_DIR ?= $(or $(PYTHON_FOUND),$(PREFIX)/lib/python3/site-packages)
MODULE = $(DESTDIR)$(PYTHON_DIR)/headlight
SHARED_FILES := README.md $(wildcard configs/*.* docs/*.md docs/figures/*)
install: $(PROGRAMS)
	@mkdir -p "$(BIN)" "$(SHARE)/configs" "$(SHARE)/docs/figures" "$(MAN)" "$(BASH_DIR)" \
	    "$(ZSH_DIR)" "$(MODULE)"
	install -m 755 $(PROGRAMS) "$(BIN)"
	@for file in $(SHARED_FILES); do install -m 644 $$file "$(SHARE)/$$file" || exit; done
	@for program in $(PROGRAMS); do \
	    name=$${program##*/}; \
	    install -m 644 common/cli/complete.bash "$(BASH_DIR)/$$name" || exit; \
	    for command in "" $$($$program --complete= | sed 1d | cut -f 1); do \
	        page="$(MAN)/$$name$${command:+-$$command}.1"; \
	        $$program $$command --help=man >"$$page" && chmod 644 "$$page" || exit; \
	    done; \
	done
	@install -m 644 common/cli/complete.zsh "$(ZSH_DIR)/_headlight"
	@install -m 644 common/python/headlight.py "$(MODULE)/__init__.py"
	@install -m 644 /dev/null "$(MODULE)/py.typed"
	@echo "The example configs and the docs are in $(SHARE)"
	@echo "The Python module is in $(PYTHON_DIR)$(if $(PYTHON_FOUND),,; see that Python looks there (PYTHONPATH))"

# Only what install put there: a user's own configs and runs stay.
uninstall:
	rm -f "$(BIN)/headlight-train" "$(BIN)/headlight-analyze"
	@for file in $(SHARED_FILES); do rm -f "$(SHARE)/$$file" || exit; done
	@for name in $(notdir $(PROGRAMS)); do \
	    rm -f "$(BASH_DIR)/$$name" "$(MAN)/$$name.1" "$(MAN)/$$name"-*.1 || exit; \
	done
	@rm -f "$(ZSH_DIR)/_headlight" "$(MODULE)/__init__.py" "$(MODULE)/py.typed" \
	    "$(MODULE)"/__pycache__/__init__.*.pyc
	@for folder in "$(SHARE)/docs/figures" "$(SHARE)/docs" "$(SHARE)/configs" "$(SHARE)" \
	    "$(MODULE)/__pycache__" "$(MODULE)"; do rmdir "$$folder" 2>/dev/null || true; done

RELEASE = headlight-$(shell sed -n 's/.*HEADLIGHT_VERSION "\(.*\)"/\1/p' common/base/version.h)
dist:
	@rm -rf $(BUILD)/$(RELEASE) && mkdir -p $(BUILD)/$(RELEASE)
	@cp -R Makefile README.md .ci .gitignore $(wildcard .clang-* .eslint* .ruff.toml) \
	    common train analyze configs docs tests $(BUILD)/$(RELEASE)
	tar -C $(BUILD) --exclude __pycache__ -czf $(BUILD)/$(RELEASE).tar.gz $(RELEASE)
	@rm -rf $(BUILD)/$(RELEASE)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/tests/*/*/*.d)
-include $(wildcard analyze/*/*.mk) tests/test.mk $(wildcard tests/*/*.mk tests/*/*/*.mk)
