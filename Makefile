# make          both programs, in build/bin
# make demo     train a two-layer model and take it apart
# make test     the tests; tests/*/*.mk add the optional checks
#
# BUILD, CC, CFLAGS and LDFLAGS are yours to set. The flags that results depend on are not in them.

BUILD ?= build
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
PROGRAMS := $(if $(wildcard train/main.c),$(TRAIN)) $(if $(wildcard analyze/main.c),$(ANALYZE))
COMMON_OBJECTS := $(call objects,common)
TRAIN_OBJECTS := $(call objects,train)
ANALYZE_OBJECTS := $(call objects,analyze)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS)

$(TRAIN): $(BUILD)/train/main.o $(TRAIN_OBJECTS) $(COMMON_OBJECTS)
$(ANALYZE): $(BUILD)/analyze/main.o $(ANALYZE_OBJECTS) $(COMMON_OBJECTS)
$(TRAIN) $(ANALYZE):
	@mkdir -p $(@D)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(call SHOW,cc  ) $(COMPILE) -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
-include $(wildcard analyze/*/*.mk) tests/test.mk $(wildcard tests/*/*.mk)
