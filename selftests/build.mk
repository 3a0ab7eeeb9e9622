# SPDX-License-Identifier: MIT

# Each selftests/DIR/build.mk builds into $(O)/selftests/DIR/ and appends to:
#
#   HOST_TESTS          programs to run on the host
#   GUEST_TESTS         programs to run as root in a guest of each kernel
#   GUEST_TESTS_KERNEL  the same, for one kernel
#   LONG_GUEST_TESTS    like GUEST_TESTS, but on the debug kernel only in "make soak"
#   GUEST_DRIVERS       programs to run on the host, which start guests
#   TEST_DEPS           anything else that they need built
GUEST_KERNELS := debug 6.12 6.1
KSELFTEST_DIR := $(TOOLS_CACHE)/linux/tools/testing/selftests
KSELFTEST_FLAGS := -isystem $(KSELFTEST_DIR)

include $(wildcard selftests/*/build.mk)

guest_tests = $(GUEST_TESTS) $(GUEST_TESTS_$(1)) \
	$(if $(filter debug,$(1)),,$(LONG_GUEST_TESTS))
GUEST_PLAN = $(foreach k,$(GUEST_KERNELS),--on $(k) $(call guest_tests,$(k)))
RUN_TESTS = BUILD_DIR=$(abspath $(O)) selftests/run $(if $(ONLY),--only '$(ONLY)')
# The debug kernel is the slowest by far, so it starts first and the others
# run beside it.
QUICKLY := --background debug --brief debug

.PHONY: test-programs test test-host test-guest soak
test-programs: $(KSELFTEST_DIR)/kselftest.h all $(TEST_DEPS) $(HOST_TESTS) \
	$(GUEST_DRIVERS) $(foreach k,$(GUEST_KERNELS),$(call guest_tests,$(k)))

$(KSELFTEST_DIR)/kselftest.h:
	@test -e $@ || { echo "$@ is missing: run 'make setup $(MAKECMDGOALS)'"; exit 1; }

test: test-programs
	@$(RUN_TESTS) $(QUICKLY) --on host $(HOST_TESTS) $(GUEST_DRIVERS) $(GUEST_PLAN)

test-host: test-programs
	@$(RUN_TESTS) --on host $(HOST_TESTS)

test-guest: test-programs
	@$(RUN_TESTS) $(QUICKLY) --on host $(GUEST_DRIVERS) $(GUEST_PLAN)

soak: test-programs
	@$(RUN_TESTS) --on debug $(call guest_tests,debug) $(LONG_GUEST_TESTS)
