# SPDX-License-Identifier: MIT

LIVE_KERNEL_TESTS := $(addprefix $(O)/selftests/live/,family visibility)

$(LIVE_KERNEL_TESTS): $(O)/selftests/live/%: selftests/live/%.c \
	$(wildcard selftests/live/monitor.[ch] selftests/rdma/end.[ch] \
	selftests/dma/scene.[ch] selftests/dma/provider.[ch]) $(KMOD_TEST_UTIL) \
	include/uapi/linux/zcoll_netlink.h
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

GUEST_TESTS += $(LIVE_KERNEL_TESTS)
