# SPDX-License-Identifier: MIT

LIVE_KERNEL_TESTS := $(addprefix $(O)/selftests/live/,family visibility)

$(LIVE_KERNEL_TESTS): $(O)/selftests/live/%: selftests/live/%.c \
	$(wildcard selftests/live/monitor.[ch] selftests/rdma/end.[ch] \
	selftests/dma/scene.[ch] selftests/dma/provider.[ch]) $(KMOD_TEST_UTIL) \
	include/uapi/linux/zcoll_netlink.h
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

GUEST_TESTS += $(LIVE_KERNEL_TESTS)

$(O)/selftests/live/pair: selftests/live/pair.c $(wildcard selftests/rdma/end.[ch]) \
	$(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

$(O)/selftests/live/job: selftests/live/job.c $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

TEST_DEPS += $(addprefix $(O)/selftests/live/,job pair)
HOST_TESTS += selftests/live/tools.py
GUEST_TESTS_6.12 += selftests/live/with-module
