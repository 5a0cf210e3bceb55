# make reproduce                  check the published experiments' claims (docs/experiments.md)
# make reproduce ONLY="max sort"  those experiments alone
#
# The runs are left in $(BUILD)/reproduce, and are trained afresh unless KEEP=1. THREADS=N limits
# the threads, and FIRST_SEED=N takes other seeds than those from 0.

REPRODUCE := $(BUILD)/tests/reproduce/reproduce
REPRODUCE_SOURCES := $(filter-out tests/reproduce/test_%,$(wildcard tests/reproduce/*.c))
REPRODUCE_OBJECTS := $(REPRODUCE_SOURCES:%.c=$(BUILD)/%.o)

.PHONY: reproduce

reproduce: $(PROGRAMS) $(REPRODUCE)
	@$(if $(KEEP),,rm -rf $(BUILD)/reproduce)
	@$(REPRODUCE) $(BUILD)/reproduce $(ONLY)

test-programs: $(REPRODUCE)

# Unlike the tests, it needs no cmocka.
$(REPRODUCE_OBJECTS): $(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(call SHOW,cc  ) $(COMPILE) -DBUILD_FOLDER='"$(BUILD)"' -c -o $@ $<

$(REPRODUCE): $(REPRODUCE_OBJECTS) $(COMMON_OBJECTS)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)
