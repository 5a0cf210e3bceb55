# Every test_*.c under tests/ is a cmocka program, run from the top of the tree.
#
# make test                 all of them
# make test ONLY=format     those whose path holds that text
# make test-sanitize        the same under AddressSanitizer and UndefinedBehaviorSanitizer
# make lint, make format    check or apply the style; FILES="..." narrows them

TEST_SOURCES := $(sort $(wildcard tests/*/test_*.c tests/*/*/test_*.c))
TESTS := $(foreach t,$(TEST_SOURCES:%.c=$(BUILD)/%),$(if $(findstring $(or $(ONLY),/),$(t)),$(t)))
TEST_LIBRARY := $(BUILD)/tests/libheadlight.a
TEST_FLAGS = -DBUILD_FOLDER='"$(BUILD)"' $(shell pkg-config --cflags cmocka 2>/dev/null)
CMOCKA_LIBS = $(shell pkg-config --libs cmocka 2>/dev/null || echo -lcmocka)
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -DARENA_UNSHARED -DKERNELS_UNTUNED
FILES ?= $(shell find common train analyze tests -name '*.[ch]')

.PHONY: test test-programs test-sanitize cmocka lint layers format

test: test-programs
	@tests/run.sh $(TESTS)

test-programs: $(PROGRAMS) $(TESTS)

test-sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize CFLAGS="$(SANITIZE)"

cmocka:
	@CC="$(CC)" tests/get-cmocka.sh

$(BUILD)/tests/%.o: tests/%.c | cmocka
	@mkdir -p $(@D)
	$(call SHOW,cc  ) $(COMPILE) $(TEST_FLAGS) -c -o $@ $<

# Its wide vectors pass only between static functions, so their calling convention is no concern.
$(BUILD)/tests/support/wide_kernels.o: TEST_FLAGS += -Wno-psabi

$(TEST_LIBRARY): $(COMMON_OBJECTS) $(TRAIN_OBJECTS) $(ANALYZE_OBJECTS) $(call objects,tests/support)
	@rm -f $@
	$(call SHOW,ar  ) $(AR) qcs $@ $^

$(TEST_SOURCES:%.c=$(BUILD)/%): %: %.o $(TEST_LIBRARY)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LIBRARY) $(CMOCKA_LIBS) $(LDLIBS)

lint: layers $(addprefix tidy/,$(filter %.c,$(FILES)))
	@clang-format --dry-run --Werror $(FILES)

layers:
	@tests/layers/check.sh .

tidy/%: | cmocka
	@clang-tidy --quiet $* -- $(REQUIRED) $(TEST_FLAGS) 2>/dev/null

format:
	@clang-format -i $(FILES)
