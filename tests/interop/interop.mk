# make interop    compare logits with TransformerLens 3.5.1 and the newest 4.x, in both directions
#
# Each version is installed under $(BUILD)/interop. Whatever INTEROP_PYTHON already has, such as
# torch, is used and not installed again.

INTEROP_PYTHON ?= python3
INTEROP := $(BUILD)/interop

.PHONY: interop

interop: $(PROGRAMS)
	@set -e; for version in 3.5.1 '4.*'; do \
	    place=$(INTEROP)/$${version%%.*}; \
	    [ -x $$place/bin/pip ] || $(INTEROP_PYTHON) -m venv --system-site-packages $$place; \
	    $$place/bin/pip install --quiet --upgrade "transformer-lens==$$version" safetensors; \
	    $$place/bin/python tests/interop/compare.py $(BUILD)/bin; \
	done
