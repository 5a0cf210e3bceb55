# make fuzz    each parser in turn under libFuzzer, AddressSanitizer and UndefinedBehaviorSanitizer
#
# It needs clang. Inputs that reach new code are kept in $(BUILD)/fuzz/corpus for the next time, and
# one that fails is left in $(BUILD)/fuzz/.

FUZZ_TARGETS ?= toml json safetensors zip pickle npy archive tokens rule text map module tokenizer clamps llc
FUZZ_SECONDS ?= 300
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz

.PHONY: fuzz

fuzz: $(BUILD)/tests/fuzz/test_fuzz
	@$(MAKE) $(FUZZ)/fuzzer BUILD=$(FUZZ) CC="$(FUZZ_CC)" CFLAGS="$(SANITIZE) -fsanitize=fuzzer-no-link"
	@$< $(FUZZ)/corpus >/dev/null
	@for target in $(FUZZ_TARGETS); do \
	    FUZZ_TARGET=$$target $(FUZZ)/fuzzer $(FUZZ)/corpus/$$target -max_total_time=$(FUZZ_SECONDS) \
	        -timeout=10 -malloc_limit_mb=200 -artifact_prefix=$(FUZZ)/$$target- \
	        2>$(FUZZ)/$$target.log || { tail -n 60 $(FUZZ)/$$target.log; exit 1; }; \
	    echo "$$target: $$(tail -n 1 $(FUZZ)/$$target.log)"; \
	done

$(BUILD)/fuzzer: $(addprefix $(BUILD)/tests/,fuzz/fuzzer.o support/fuzz_targets.o support/torch_file.o \
                   support/support.o) $(call objects,common/base) $(call objects,common/format) \
                 $(call objects,common/model) $(call objects,common/rule) $(call objects,common/data) \
                 $(BUILD)/common/run/coefficients.o
	$(call SHOW,link) $(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(CMOCKA_LIBS) $(LDLIBS)
