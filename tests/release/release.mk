# What test_interface and record.sh share, so that a release is read as it was recorded.

RECORD := $(BUILD)/tests/release/record

$(TEST_LIBRARY): $(BUILD)/tests/release/interface.o $(BUILD)/tests/release/facts.o

test-programs: $(RECORD)

$(RECORD): $(RECORD).o $(TEST_LIBRARY)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(CMOCKA_LIBS) $(LDLIBS)
