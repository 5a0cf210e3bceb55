# make bench-analyze   every analysis of the demo model: its time, and its memory as rows grow

.PHONY: bench-analyze

bench-analyze: $(TRAIN) $(ANALYZE) $(BUILD)/tests/bench/measure
	@tests/bench/analyze.sh $^

$(BUILD)/tests/bench/measure: $(BUILD)/tests/bench/measure.o $(COMMON_OBJECTS)
	$(call SHOW,link) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)
