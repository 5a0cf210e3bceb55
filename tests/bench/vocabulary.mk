# make bench-vocabulary   `circuits` on 50,000 tokens within 1 GB

.PHONY: bench-vocabulary

bench-vocabulary: $(TRAIN) $(ANALYZE) $(BUILD)/tests/bench/measure
	@tests/bench/vocabulary.sh $^

# make bench-analysis-peer   five analyses beside TransformerLens; THREADS=1 suits a busy machine
.PHONY: bench-analysis-peer
bench-analysis-peer: $(ANALYZE)
	@for shape in mid lm; do \
	    $(or $(PYTHON),python3) tests/bench/analysis_peer.py $< $(or $(THREADS),2) $$shape || exit; done
