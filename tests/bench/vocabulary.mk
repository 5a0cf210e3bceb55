# make bench-vocabulary   `circuits` on 50,000 tokens within 1 GB

.PHONY: bench-vocabulary

bench-vocabulary: $(TRAIN) $(ANALYZE) $(BUILD)/tests/bench/measure
	@tests/bench/vocabulary.sh $^
