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
SHARED_FILES := README.md $(wildcard configs/*.* docs/*.md docs/figures/*)
install: $(PROGRAMS)
	@mkdir -p "$(BIN)" "$(SHARE)/configs" "$(SHARE)/docs/figures"
	install -m 755 $(PROGRAMS) "$(BIN)"
	@for file in $(SHARED_FILES); do install -m 644 $$file "$(SHARE)/$$file" || exit; done
	@echo "The example configs and the docs are in $(SHARE)"

# Only what install put there: a user's own configs and runs stay.
uninstall:
	rm -f "$(BIN)/headlight-train" "$(BIN)/headlight-analyze"
	@for file in $(SHARED_FILES); do rm -f "$(SHARE)/$$file" || exit; done
	@for folder in docs/figures docs configs ""; do rmdir "$(SHARE)/$$folder" 2>/dev/null || true; done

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
