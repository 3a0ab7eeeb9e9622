# SPDX-License-Identifier: MIT

STRESS_OUT := $(O)/selftests/stress
STRESS_TESTS := $(addprefix $(STRESS_OUT)/,faults fuzz kills races)

$(STRESS_TESTS): $(STRESS_OUT)/%: selftests/stress/%.c \
		$(addprefix selftests/stress/,stress.c stress.h traffic.c traffic.h) \
		selftests/rdma/end.c selftests/rdma/end.h $(KMOD_TEST_UTIL)
	@mkdir -p $(@D)
	$(CC) $(kmod_test_flags) -Wno-unused-parameter $(STRESS_LIBS)

$(STRESS_OUT)/fuzz: $(wildcard selftests/stress/fuzz_*.c) selftests/stress/fuzz.h
$(STRESS_OUT)/kills: $(O)/lib/libzcoll.so
$(STRESS_OUT)/kills: STRESS_LIBS = $(if $(SANITIZE),-fsanitize=$(SANITIZE)) $(TEST_LINK_ZCOLL)

# Soft-RoCE in 5.10 would spin on the fuzzer's messages that find no receive.
GUEST_TESTS += $(addprefix $(STRESS_OUT)/,kills races)
GUEST_TESTS_debug += $(addprefix $(STRESS_OUT)/,faults fuzz)
GUEST_TESTS_6.12 += $(STRESS_OUT)/fuzz
