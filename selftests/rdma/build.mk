# SPDX-License-Identifier: MIT

RDMA_TESTS := $(addprefix $(O)/selftests/rdma/,connect transfer failure access adapter)
RDMA_LONG_TESTS := $(addprefix $(O)/selftests/rdma/,key_limit backlog)
RDMA_LINK_TEST := $(O)/selftests/rdma/link
RDMA_WRITE_TEST := $(O)/selftests/rdma/write

$(RDMA_TESTS) $(RDMA_LONG_TESTS) $(RDMA_LINK_TEST) $(RDMA_WRITE_TEST): \
	$(O)/selftests/rdma/%: selftests/rdma/%.c \
	$(addprefix selftests/rdma/,end.c end.h pair.h) $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags) $(if $(filter $(RDMA_WRITE_TEST),$@),-lrdmacm -libverbs)

GUEST_TESTS += $(RDMA_TESTS)
LONG_GUEST_TESTS += $(RDMA_LONG_TESTS)
CLUSTER_TESTS_2_6.12 += $(RDMA_LINK_TEST)
GUEST_TESTS_6.12 += $(RDMA_WRITE_TEST)
