# make test-zoo                 check every sentence on 64 small models and a few chosen ones
# make test-zoo SEED=7          the same models as before; by default the seed is the time
# make test-zoo SEED=7 ONLY=12- those whose name holds that text
# make test-zoo BIN_DIR=...     judge the programs in another folder
#
# The runs are left in $(BUILD)/zoo. `make test` runs the same program on a few models of seed 0.

ZOO := $(BUILD)/tests/zoo/test_zoo

.PHONY: test-zoo

test-zoo: $(PROGRAMS) $(ZOO)
	@rm -rf $(BUILD)/zoo && mkdir $(BUILD)/zoo
	@ZOO_FOLDER=$(BUILD)/zoo ZOO_MODELS=$(or $(MODELS),64) ZOO_SEED=$(or $(SEED),$$(date +%s)) \
	    ZOO_ONLY="$(ONLY)" ZOO_PROGRAMS="$(BIN_DIR)" $(ZOO)

$(ZOO): $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/zoo/test_%,$(wildcard tests/zoo/*.c)))
