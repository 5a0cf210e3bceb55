# make test-python   the Python module. PYTHON must have numpy; torch and pandas are used if present.
.PHONY: test-python
test-python: $(PROGRAMS)
	@HEADLIGHT_BIN="$(abspath $(BUILD)/bin)" PYTHONPATH="$(CURDIR)/common/python" \
	    "$(PYTHON)" -W error::ResourceWarning tests/common/python/test_headlight.py
