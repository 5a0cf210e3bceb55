# make bench-vocabulary   `circuits` on 50,000 tokens within 1 GB, and its siblings on the demo

.PHONY: bench-vocabulary

bench-vocabulary: $(PROGRAMS)
	@tests/bench/vocabulary.sh $(TRAIN) $(ANALYZE)
