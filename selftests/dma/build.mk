# SPDX-License-Identifier: MIT

DMA_TESTS := $(addprefix $(O)/selftests/dma/,copy engine lifetime longest)

$(DMA_TESTS): $(O)/selftests/dma/%: selftests/dma/%.c \
	$(wildcard selftests/dma/scene.[ch] selftests/dma/provider.[ch] \
	selftests/kmod/util.[ch] selftests/kmod/queue.[ch]) \
	include/uapi/linux/zcoll.h
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

LONG_GUEST_TESTS += $(O)/selftests/dma/copy
GUEST_TESTS += $(O)/selftests/dma/engine $(O)/selftests/dma/lifetime
GUEST_TESTS_6.12 += $(O)/selftests/dma/longest
GUEST_TESTS_arm64 += $(O)/selftests/dma/copy
