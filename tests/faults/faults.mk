# make test-faults     fail every allocation and disk call, where `make test` fails a spread
# make test-threads    the threaded code under ThreadSanitizer

FAULTY := $(BUILD)/tests/faults
FAULTY_SOURCES := common/base/arena common/base/file
FAULTY_COMMON := $(filter-out $(FAULTY_SOURCES:%=$(BUILD)/%.o),$(COMMON_OBJECTS)) \
	$(FAULTY_SOURCES:common/base/%=$(FAULTY)/faulty_%.o) $(FAULTY)/inject.o

.PHONY: test-faults test-threads

$(FAULTY)/faulty_%.o: common/base/%.c
	@mkdir -p $(@D)
	$(call SHOW,cc  ) $(COMPILE) -DARENA_UNSHARED -DINJECT_FAULTS -include tests/faults/inject.h -c -o $@ $<

$(FAULTY)/headlight-train: $(BUILD)/train/main.o $(TRAIN_OBJECTS) $(FAULTY_COMMON)
$(FAULTY)/headlight-analyze: $(BUILD)/analyze/main.o $(ANALYZE_OBJECTS) $(FAULTY_COMMON)
$(FAULTY)/headlight-train $(FAULTY)/headlight-analyze:
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(FAULTY)/test_injected: | $(FAULTY)/headlight-train $(FAULTY)/headlight-analyze

test-faults: $(PROGRAMS) $(FAULTY)/test_injected
	@EVERY_FAULT=1 $(FAULTY)/test_injected

test-threads:
	@$(MAKE) all BUILD=$(BUILD)/threads CFLAGS="-O1 -g -fsanitize=thread -DKERNELS_UNTUNED"
	@tests/faults/threads.sh $(BUILD)/threads/bin
