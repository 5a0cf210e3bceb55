# make bench           the six workloads and the FMA peak, with ratios if PYTHON has the peers
# make bench-scaling   threads, batch size, memory and overheads (needs GNU ld or lld)
# make bench-sweep     how a sweep scales with cores and with its size
# make bench-llc       a step of the sampler and a clamped step, against a plain training step

.PHONY: bench bench-scaling bench-sweep bench-llc

bench: $(TRAIN)
	@tests/bench/step.sh $(TRAIN)

bench-sweep: $(TRAIN)
	@tests/bench/sweep.sh $(TRAIN)

bench-llc: $(TRAIN) $(BUILD)/tests/bench/measure
	@tests/bench/llc.sh $^

bench-scaling: $(TRAIN) $(BUILD)/tests/bench/serial_probe
	@tests/bench/scaling.sh $^

$(BUILD)/tests/bench/serial_probe: tests/bench/serial_probe.c $(BUILD)/train/main.o $(TRAIN_OBJECTS) $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(call SHOW,link) $(COMPILE) -Wl,--wrap=pool_split,--wrap=pool_threads,--wrap=optimizer_update -o $@ $(filter-out %.h,$^) $(LDLIBS)
