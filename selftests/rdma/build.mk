# SPDX-License-Identifier: MIT

RDMA_TESTS := $(addprefix $(O)/selftests/rdma/,transfer)

$(RDMA_TESTS): $(O)/selftests/rdma/%: selftests/rdma/%.c \
	$(addprefix selftests/rdma/,end.c end.h pair.h) $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags)

GUEST_TESTS += $(RDMA_TESTS)
