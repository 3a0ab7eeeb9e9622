# SPDX-License-Identifier: MIT

KMOD_TESTS := $(addprefix $(O)/selftests/kmod/,ioctl mapping stale memory \
	accounting isolation lifetime ring)
KMOD_TEST_UTIL := selftests/kmod/util.c selftests/kmod/util.h \
	selftests/kmod/queue.c selftests/kmod/queue.h include/uapi/linux/zcoll.h
CC32 ?= i686-linux-gnu-gcc

# Linked without $(SANITIZE): the tests count faults and pins, and fork freely.
kmod_test_flags = $(ALL_CPPFLAGS) -D_FILE_OFFSET_BITS=64 -std=gnu11 \
	-pthread $(WARNINGS) $(KSELFTEST_FLAGS) -Wno-missing-prototypes \
	-O2 -g -o $@ $(filter %.c,$^)

$(KMOD_TESTS): $(O)/selftests/kmod/%: selftests/kmod/%.c $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

$(O)/selftests/kmod/ioctl32: selftests/kmod/ioctl.c $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC32) -static $(kmod_test_flags)

GUEST_TESTS += $(KMOD_TESTS)
LONG_GUEST_TESTS += $(O)/selftests/kmod/ioctl32
