# make test-neon: the kernel tests on aarch64 under qemu-user, and the same bytes there as here.
# On Debian: dpkg --add-architecture arm64, then gcc-aarch64-linux-gnu qemu-user libcmocka-dev:arm64.

ARM := $(BUILD)/aarch64
QEMU := qemu-aarch64

.PHONY: test-neon
test-neon: $(TRAIN)
	@$(MAKE) BUILD=$(ARM) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CMOCKA_LIBS=-lcmocka \
	    $(ARM)/bin/headlight-train $(ARM)/tests/train/kernel/test_kernels
	$(QEMU) $(ARM)/tests/train/kernel/test_kernels
	@tests/train/kernel/same_bytes.sh $(TRAIN) "env HEADLIGHT_KERNELS=neon $(QEMU) $(ARM)/bin/headlight-train"
