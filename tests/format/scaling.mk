# make bench-data    time and memory to read a usual data file, and one ten times as large

.PHONY: bench-data

bench-data: $(PROGRAMS)
	@tests/format/scaling.sh $(TRAIN) $(ANALYZE)
