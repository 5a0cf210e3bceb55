# make bench-data    time and memory to read a usual data file, and one ten times as large

.PHONY: bench-data

bench-data: $(TRAIN) $(ANALYZE) $(BUILD)/tests/bench/measure
	@tests/common/data/scaling.sh $^
