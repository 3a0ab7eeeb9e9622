# SPDX-License-Identifier: MIT

# Each selftests/DIR/build.mk builds into $(O)/selftests/DIR/ and appends to:
#
#   HOST_TESTS            programs to run on the host
#   GUEST_TESTS           programs to run as root in a guest of each x86 kernel
#   GUEST_TESTS_KERNEL    the same, for one kernel: one of GUEST_KERNELS, or arm64
#   CLUSTER_TESTS_SHAPE   programs to run in several guests at once, on each x86
#                         kernel. SHAPE is 2 or 3 nodes, or 2x2: two with two rails
#   CLUSTER_TESTS_SHAPE_KERNEL
#                         the same, for one kernel, as in CLUSTER_TESTS_3_6.12
#   LONG_GUEST_TESTS, LONG_CLUSTER_TESTS_SHAPE
#                         as without LONG_, but on debug only in "make soak"
#   SOAK_CLUSTER_TESTS_SHAPE
#                         on debug in "make soak", and nowhere else
#   GUEST_DRIVERS         programs to run on the host, which start guests
#   TEST_DEPS             anything else that they need built
#   TEST_DEPS_arm64       the same, cross-built
#
# An x86 guest has Soft-RoCE (rxe0, on 10.77.0.1 if it is alone) and the test DMA
# provider. A program that reloads $PROVIDER_PATH leaves it with its defaults.
#
# In a cluster, node i is 10.77.0.(i+1), and ZCOLL_RANK, ZCOLL_SIZE and ZCOLL_ROOT
# are set. All nodes start each program together, and each prints the same cases
# as TAP. A case counts once, and must pass on every node that was not killed.
# $VM_CONTROL takes "cut", "mend", "kill" and "sync": see Documentation/internals/testing.md.
# Each shape and kernel in use costs a boot, and so does each program after one
# that kills a node. On debug, that is minutes.
#
# For arm64, list a program by its usual name under $(O). Its usual rule builds it
# again under $(O)/arm64, which is BUILD_DIR in that guest, with the cross compiler.
GUEST_KERNELS := debug 6.12 newest 6.1 5.10
CLUSTER_SHAPES := 2 3 2x2
ARM64_CC ?= aarch64-linux-gnu-gcc
KSELFTEST_DIR := $(TOOLS_CACHE)/linux/tools/testing/selftests
KSELFTEST_FLAGS := -isystem $(KSELFTEST_DIR)

include $(wildcard selftests/*/build.mk)

# $(call listed,LIST,KERNEL,SOAK)
listed = $($(1)) $($(1)_$(2)) $(if $(3)$(filter-out debug,$(2)),$(LONG_$(1))) \
	$(if $(3),$(SOAK_$(1)))
# $(call plan,KERNEL,SOAK)
plan = --on $(1) $(call listed,GUEST_TESTS,$(1),$(2)) $(foreach s,$(CLUSTER_SHAPES), \
	--on $(1)x$(s) $(call listed,CLUSTER_TESTS_$(s),$(1),$(2)))
for_arm64 = $(patsubst $(O)/%,$(O)/arm64/%,$(1))

X86_TESTS = $(foreach k,$(GUEST_KERNELS),$(foreach list,GUEST_TESTS \
	$(CLUSTER_SHAPES:%=CLUSTER_TESTS_%),$(call listed,$(list),$(k),soak)))
# A few places run at a time, in this order: the slowest first, so that short
# ones fill the end.
GUEST_PLAN = --brief debug $(foreach k,$(GUEST_KERNELS),$(call plan,$(k))) \
	--on drivers $(GUEST_DRIVERS) --on arm64 $(call for_arm64,$(GUEST_TESTS_arm64))
RUN_TESTS = BUILD_DIR=$(abspath $(O)) selftests/run $(if $(ONLY),--only '$(ONLY)')

.PHONY: test-programs arm64-programs test test-host test-guest soak
test-programs: $(KSELFTEST_DIR)/kselftest.h all $(TEST_DEPS) $(HOST_TESTS) \
	$(GUEST_DRIVERS) $(X86_TESTS)

arm64-programs: $(KSELFTEST_DIR)/kselftest.h
	@$(MAKE) --no-print-directory O=$(O)/arm64 CC='$(ARM64_CC)' SANITIZE= \
		$(call for_arm64,$(GUEST_TESTS_arm64) $(TEST_DEPS_arm64))

$(KSELFTEST_DIR)/kselftest.h:
	@test -e $@ || { echo "$@ is missing: run 'make setup $(MAKECMDGOALS)'"; exit 1; }

test: test-programs arm64-programs
	@$(RUN_TESTS) --on host $(HOST_TESTS) $(GUEST_PLAN)

test-host: test-programs
	@$(RUN_TESTS) $(if $(SANITIZE),--timeout 1500) --on host $(HOST_TESTS)

test-guest: test-programs arm64-programs
	@$(RUN_TESTS) $(GUEST_PLAN)

# Each part of the soak can be made alone.
SOAK = $(RUN_TESTS) --timeout 86400
SOAK_PARTS := $(addprefix soak-,debug kills fuzz bare library parsers sanitizers)

.PHONY: $(SOAK_PARTS)
soak:
	@for part in $(SOAK_PARTS); do $(MAKE) --no-print-directory $$part || exit; done

soak-debug: test-programs
	@$(RUN_TESTS) $(call plan,debug,soak)

soak-kills: $(STRESS_TESTS)
	@TEST_KILLS=$${TEST_KILLS:-1000} TEST_RACES=$${TEST_RACES:-30} \
		$(SOAK) --on debug $(addprefix $(STRESS_OUT)/,kills races)

soak-fuzz: $(STRESS_OUT)/fuzz
	@TEST_FUZZ_SECONDS=$${TEST_FUZZ_SECONDS:-3600} $(SOAK) --on debug $<

soak-bare: $(addprefix $(O)/selftests/,kmod/ioctl kmod/lifetime kmod/mapping kmod/ring \
		kmod/stale dma/copy lib/properties-pin)
	@$(RUN_TESTS) --on bare $^

soak-library: $(O)/selftests/lib/soak
	@TEST_SOAK_SECONDS=$${TEST_SOAK_SECONDS:-600} $(SOAK) --on host $<

soak-parsers: all $(PARSERS)
	@TEST_PARSER_SECONDS=$${TEST_PARSER_SECONDS:-120} $(SOAK) --on host selftests/parsers/run

soak-sanitizers:
	@for sanitizer in address,undefined thread; do \
		TSAN_OPTIONS=die_after_fork=0 TEST_SLOWDOWN=$${TEST_SLOWDOWN:-5} \
			$(MAKE) --no-print-directory test-host \
			O=$(O)/$${sanitizer%,*} SANITIZE=$$sanitizer || exit; done
