# make test-browser    work the controls of the demo's report in Chromium (needs chromium and nodejs)
# make lint-js         check the JavaScript (needs eslint)
# make bench-report    time the report, and weigh it, on the demo and on large models
# make figures         remake docs/figures from the demo's model and a sweep

.PHONY: test-browser lint-js bench-report figures

test-browser: $(PROGRAMS)
	@tests/analyze/report/in_browser.sh $(BUILD)

# Debian's eslint keeps its modules where a Node from elsewhere does not look.
lint-js:
	NODE_PATH="$${NODE_PATH:-/usr/share/nodejs}" eslint --format unix analyze/report/*.js tests/analyze/report/*.js

bench-report: $(PROGRAMS) $(BUILD)/tests/bench/measure
	@tests/analyze/report/measure.sh $(BUILD)

# The demo's own weights, evaluated and saved more often.
figures: $(PROGRAMS)
	rm -rf $(BUILD)/figures
	$(TRAIN) configs/induction.toml --out $(BUILD)/figures/run --quiet \
	    --set train.checkpoint_every=20
	$(ANALYZE) report $(BUILD)/figures/run --figures $(BUILD)/figures
	@mkdir -p docs/figures
	cp $(BUILD)/figures/circuit.svg $(BUILD)/figures/transition.svg docs/figures
	$(TRAIN) configs/rate_and_vocabulary.toml --out $(BUILD)/figures/sweep --quiet
	$(ANALYZE) report $(BUILD)/figures/sweep --figures $(BUILD)/figures
	cp $(BUILD)/figures/curves-median.svg docs/figures/sweep-curves.svg
	cp $(BUILD)/figures/induction-diagram.svg docs/figures/sweep-diagram.svg
