# SPDX-License-Identifier: MIT

DMA_TESTS := $(addprefix $(O)/selftests/dma/,copy)

$(DMA_TESTS): $(O)/selftests/dma/%: selftests/dma/%.c selftests/dma/scene.c \
	selftests/dma/scene.h $(wildcard selftests/kmod/util.[ch] \
	selftests/kmod/queue.[ch]) include/uapi/linux/zcoll.h
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)
