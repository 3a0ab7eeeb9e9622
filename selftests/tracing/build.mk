# SPDX-License-Identifier: MIT

$(O)/selftests/tracing/job: selftests/tracing/job.c include/zcoll/zcoll.h \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

$(O)/selftests/tracing/entries: selftests/tracing/entries.c \
		selftests/rdma/end.c selftests/rdma/end.h $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

TEST_DEPS += $(O)/selftests/tracing/job
GUEST_TESTS += $(O)/selftests/tracing/entries
GUEST_TESTS_6.12 += selftests/tracing/tools.py
