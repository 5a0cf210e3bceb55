# The report's CSS, JavaScript and HTML become arrays in the program.

ASSETS := $(sort $(wildcard $(addprefix analyze/report/*.,css js html)))
ANALYZE_OBJECTS += $(BUILD)/analyze/report/assets.o

$(ANALYZE): $(BUILD)/analyze/report/assets.o

$(BUILD)/analyze/report/assets.c: analyze/report/embed.sh $(ASSETS)
	@mkdir -p $(@D)
	$(call SHOW,gen ) sh analyze/report/embed.sh $(ASSETS) > $@

$(BUILD)/analyze/report/assets.o: $(BUILD)/analyze/report/assets.c
	$(call SHOW,cc  ) $(COMPILE) -c -o $@ $<
