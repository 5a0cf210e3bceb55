.PHONY: test-install
test-install: dist
	@tests/install/check.sh $(BUILD)/$(RELEASE).tar.gz
