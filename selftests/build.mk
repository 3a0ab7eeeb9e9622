# SPDX-License-Identifier: MIT

# How the tests that tests.mk lists are built and run. Programs go to $(T), under
# the path that their source has in selftests/.
include selftests/tests.mk

# "make test" uses 6.12, and "make test-kernels" the others.
OTHER_KERNELS := debug newest 6.1 5.10
GUEST_KERNELS := 6.12 $(OTHER_KERNELS)
CLUSTER_SHAPES := 2 3 2x2
ARM64_CC ?= aarch64-linux-gnu-gcc
CC32 ?= i686-linux-gnu-gcc
KSELFTEST_DIR := $(TOOLS_CACHE)/linux/tools/testing/selftests
T := $(O)/selftests

# $(call locate,NAMES[,ROOT]): a script's path, or the path of a program under ROOT
locate = $(foreach name,$(1),$(or $(wildcard selftests/$(name)), \
	$(or $(2),$(O))/selftests/$(name)))
# $(call listed,LIST,KERNEL,SOAK)
listed = $($(1)) $($(1)_$(2)) $(if $(3)$(filter-out debug,$(2)),$(LONG_$(1))) \
	$(if $(3),$(SOAK_$(1)))
# $(call test_objects,NAMES[,VARIANT])
test_objects = $(call objects,$(1:%=selftests/%.c),$(2))

NATIVE_NAMES := $(sort $(HOST_TESTS) $(GUEST_DRIVERS) $(TEST_HELPERS) $(OFI_HOST_TESTS) $(OFI_CLUSTER_TESTS) \
	$(foreach k,$(GUEST_KERNELS),$(foreach list,GUEST_TESTS \
		$(CLUSTER_SHAPES:%=CLUSTER_TESTS_%),$(call listed,$(list),$(k),soak))))
C_NAMES := $(patsubst selftests/%.c,%,$(wildcard \
	$(patsubst %,selftests/%.c,$(sort $(NATIVE_NAMES) $(GUEST_TESTS_arm64)))))
# Anything else that the tests need built.
TEST_DEPS := $(BENCH_PROGRAMS) $(BENCH_SELF) \
	$(addprefix $(O)/bench/,counts growth $(if $(SANITIZE),,lines))

# Callbacks ignore parameters, tables omit fields, and kselftest's fixtures have
# no prototypes.
TEST_FLAGS := -Ilib -isystem $(KSELFTEST_DIR) $(REDUCE_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes
TEST_LINK_ZCOLL = -L$(O)/lib -lzcoll \
	-Wl,-rpath,'$$ORIGIN/$(shell realpath -ms --relative-to=$(@D) $(O)/lib)'
TEST_LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) -lm

$(foreach dir,obj obj/pin obj/address obj/thread obj/nosan obj/i686 obj/arm64, \
	$(eval $(O)/$(dir)/selftests/%.o: OBJ_FLAGS += $(TEST_FLAGS)))

# Tests of the library. Each takes what it needs of the harness from an archive.

HARNESS := $(filter-out harness/kmod/% $(basename $(TEST_HELPERS)), \
	$(patsubst selftests/%.c,%,$(wildcard selftests/harness/*.c selftests/harness/*/*.c)))
HARNESS_LIB := $(O)/obj/selftests/harness.a
PUBLIC_TESTS := $(filter-out kmod/% $(INTERNAL_TESTS),$(C_NAMES))

$(call test_objects,harness/net/cluster): selftests/harness/net/add-rail
$(HARNESS_LIB): $(call test_objects,$(HARNESS))

$(PUBLIC_TESTS:%=$(T)/%): $(T)/%: $(O)/obj/selftests/%.o $(HARNESS_LIB) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(TEST_LINK) $(TEST_LINK_ZCOLL) $(LINK_FLAGS)

$(INTERNAL_TESTS:%=$(T)/%): $(T)/%: $(O)/obj/selftests/%.o $(HARNESS_LIB) $(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(TEST_LINK) $(LINK_FLAGS)

$(eval $(call variant,pin,$$(COMPILE) -DON_MODULE))

$(patsubst %,$(T)/%,$(filter %-pin,$(NATIVE_NAMES))): $(T)/%-pin: \
		$(O)/obj/pin/selftests/%.o $(HARNESS_LIB) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(TEST_LINK) $(TEST_LINK_ZCOLL)

# The arithmetic is slow to compile and holds no state, so these take its objects
# from the ordinary build.
define sanitized_tests
$(call variant,$(1),$$(COMPILE) $$(LIB_CPPFLAGS) -O1 -fsanitize=$(1) -Wno-tsan)

$(call test_objects,harness/net/cluster,$(1)): selftests/harness/net/add-rail
$(O)/obj/$(1)/selftests/harness.a: $(call test_objects,$(HARNESS),$(1))

$(patsubst %,$(T)/%,api/smoke-$(1) $(filter %-$(1),$(NATIVE_NAMES))): $(T)/%-$(1): \
		$(O)/obj/$(1)/selftests/%.o $(O)/obj/$(1)/selftests/harness.a \
		$(call objects,$(filter-out $(REDUCE_SRCS),$(LIB_SRCS)),$(1)) \
		$(call objects,$(REDUCE_SRCS))
	@mkdir -p $$(@D)
	$$(TEST_LINK) -fsanitize=$(1)
endef
$(foreach s,address thread,$(eval $(call sanitized_tests,$(s))))

# Tests of the module. They ignore $(SANITIZE): they count faults and pins, and fork
# freely.

KMOD_TESTS := $(filter kmod/%,$(C_NAMES))
KMOD_HARNESS := $(patsubst selftests/%.c,%,$(wildcard selftests/harness/kmod/*.c))
PLAIN_FLAGS := $(ALL_CPPFLAGS) -D_FILE_OFFSET_BITS=64 -std=gnu11 -pthread $(WARNINGS) -O2 -g

$(eval $(call variant,nosan,$$(CC) $$(PLAIN_FLAGS)))
$(eval $(call variant,i686,$$(CC32) $$(PLAIN_FLAGS)))

$(O)/obj/nosan/selftests/harness.a: $(call test_objects,$(KMOD_HARNESS),nosan)

$(KMOD_TESTS:%=$(T)/%): $(T)/%: $(O)/obj/nosan/selftests/%.o $(O)/obj/nosan/selftests/harness.a
	@mkdir -p $(@D)
	$(CC) -pthread -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LINK_FLAGS)

$(T)/kmod/ioctl32: $(call test_objects,kmod/ioctl harness/kmod/util harness/kmod/queue,i686)
	@mkdir -p $(@D)
	$(CC32) -pthread -static -o $@ $^

# What single programs need besides. harness/guest.c has a constructor, so it is
# linked even where nothing calls it.

$(call locate,$(filter kdev/% zerocopy/% transport/rdma/% trace/plugin/dma trace/plugin/rdma, \
	$(PUBLIC_TESTS))): $(call test_objects,harness/guest)
$(call locate,$(call in,transport/rdma,adapters peers)): $(call test_objects,harness/guest)
$(call locate,$(filter kdev/%,$(C_NAMES))): $(call test_objects,kdev/sums)
$(call locate,$(filter reduce/%,$(C_NAMES))): $(call test_objects,reduce/common)
$(T)/kmod/netlink/family $(T)/kmod/netlink/visibility: \
	$(call test_objects,kmod/netlink/monitor,nosan)
$(call locate,$(filter kmod/stress/%,$(C_NAMES))): \
	$(call test_objects,kmod/stress/stress kmod/stress/traffic,nosan)
$(T)/kmod/stress/fuzz: $(call objects,$(wildcard selftests/kmod/stress/fuzz_*.c),nosan)
$(T)/kmod/stress/kills: $(O)/lib/libzcoll.so
$(T)/kmod/stress/kills: LINK_FLAGS = $(SANITIZE:%=-fsanitize=%) $(TEST_LINK_ZCOLL)
$(T)/kmod/rdma/write: LINK_FLAGS := -lrdmacm -libverbs
$(T)/plan/properties: LINK_FLAGS := -Wl,--wrap=calloc
$(T)/async/backlog: LINK_FLAGS := \
	-Wl,--wrap=mprotect,--wrap=zcoll_peer_status,--wrap=zcoll_waiter_look
$(T)/api/loader/identity: | $(T)/api/loader/worker $(O)/bin/zcoll
$(T)/api/linking: | $(addprefix $(T)/api/,smoke smoke-static smoke-address smoke-thread)

$(T)/api/smoke-static: $(call test_objects,api/smoke) $(HARNESS_LIB) $(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(TEST_LINK)

$(T)/harness/corrupt.so $(T)/tools/zcoll/check/fault.so: $(T)/%.so: selftests/%.c \
		include/zcoll/zcoll.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) $(LDFLAGS) -fPIC \
		-shared -o $@ $< -ldl

# Profiler plugins. The library's dlopen() searches the program's RPATH, but not its
# RUNPATH.

PLUGIN_TESTS := $(call locate,$(filter trace/plugin/%,$(C_NAMES)))
PLUGINS := $(addprefix $(T)/trace/plugin/libnccl-profiler,.so -five.so -six.so -seven.so \
	-eight.so)
PLUGIN_VERSION_six := 6
PLUGIN_VERSION_seven := 7
PLUGIN_VERSION_eight := 8

$(PLUGIN_TESTS): $(call test_objects,trace/plugin/audit) $(PLUGINS)
$(PLUGIN_TESTS): LINK_FLAGS := -Wl,--disable-new-dtags,-rpath,'$$ORIGIN'

$(PLUGINS): $(addprefix selftests/trace/plugin/,checker.c checker.h) lib/trace/nccl.h
	@mkdir -p $(@D)
	$(COMPILE) $(LDFLAGS) -Ilib -fPIC -shared \
		-DVERSION=$(or $(PLUGIN_VERSION_$(@F:libnccl-profiler-%.so=%)),5) -o $@ $<

# The arithmetic's tests for arm64, each behind a script that emulates it or skips.

REDUCE_TESTS := $(patsubst reduce/%-arm64,%,$(filter reduce/%-arm64,$(HOST_TESTS)))

$(eval $(call variant,arm64,$$(ARM64_CC) $$(ALL_CPPFLAGS) -Ilib -std=gnu11 -O2 \
	$$(WARNINGS) $$(REDUCE_FLAGS)))

$(REDUCE_TESTS:%=$(T)/reduce/arm64/%): $(T)/reduce/arm64/%: \
		$(call objects,selftests/reduce/%.c selftests/reduce/common.c $(REDUCE_SRCS),arm64)
	@mkdir -p $(@D)
	$(ARM64_CC) -static -o $@ $^ -lm

$(REDUCE_TESTS:%=$(T)/reduce/%-arm64): $(T)/reduce/%-arm64: selftests/reduce/emulate \
		$(if $(shell command -v $(ARM64_CC)),$(T)/reduce/arm64/%)
	install -D $< $@

# The manual's examples, as a user would build them: with the public headers alone.

EXAMPLES := $(patsubst Documentation/%.c,$(T)/%,$(wildcard Documentation/examples/*.c))
TEST_DEPS += $(EXAMPLES)

$(EXAMPLES): $(T)/%: Documentation/%.c $(wildcard include/zcoll/*.h) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) -Iinclude $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

include selftests/mpi/build.mk selftests/parsers/build.mk selftests/scale/build.mk \
	selftests/transport/ofi/build.mk

# Without its environment, or under a sanitizer, the PyTorch tests skip.
TORCH_PACKAGE := $(if $(SANITIZE),,$(if $(wildcard \
	$(TOOLS_CACHE)/torch$(TORCH_DEFAULT)/ready),$(O)/torch/$(TORCH_DEFAULT)/installed))
TEST_DEPS += $(TORCH_PACKAGE)

# Running them.

# $(call on,PLACE,NAMES)
on = --on $(1) $(call locate,$(2))
# $(call plan,KERNEL,SOAK)
plan = $(call on,$(1),$(call listed,GUEST_TESTS,$(1),$(2))) $(foreach s,$(CLUSTER_SHAPES), \
	$(call on,$(1)x$(s),$(call listed,CLUSTER_TESTS_$(s),$(1),$(2))))

# The same rules build these again under $(O)/arm64, which is BUILD_DIR in that guest.
ARM64_TESTS := $(call locate,$(GUEST_TESTS_arm64),$(O)/arm64)
# A few places run at a time, in this order: the slowest first, so that short
# ones fill the end.
GUEST_PLAN = $(call plan,6.12) $(call on,drivers,$(GUEST_DRIVERS)) --on arm64 $(ARM64_TESTS)
KERNELS_PLAN = --brief debug $(foreach k,$(OTHER_KERNELS),$(call plan,$(k)))
RUN_TESTS = BUILD_DIR=$(abspath $(O)) selftests/run $(if $(ONLY),--only '$(ONLY)') \
	$(ALLOWED_SKIPS:%=--allowed-skips %)

.PHONY: test-programs arm64-programs test test-host test-guest test-apps test-torch \
	test-kernels test-packages test-upgrades test-dkms
test-programs: $(KSELFTEST_DIR)/kselftest.h all $(TEST_DEPS) $(call locate,$(NATIVE_NAMES))

arm64-programs: $(KSELFTEST_DIR)/kselftest.h
	@$(MAKE) --no-print-directory O=$(O)/arm64 CC='$(ARM64_CC)' SANITIZE= \
		$(foreach o,$(OPTIONS),WITH_$(o)=auto) $(ARM64_TESTS)

$(KSELFTEST_DIR)/kselftest.h:
	@test -e $@ || { echo "$@ is missing: run 'make setup $(MAKECMDGOALS)'"; exit 1; }

test: test-programs arm64-programs
	@$(RUN_TESTS) $(call on,host,$(HOST_TESTS)) $(GUEST_PLAN)

test-host: test-programs
	@$(RUN_TESTS) $(if $(SANITIZE),--timeout 1500) $(call on,host,$(HOST_TESTS))

test-guest: test-programs arm64-programs
	@$(RUN_TESTS) $(GUEST_PLAN)

test-kernels: test-programs
	@$(RUN_TESTS) $(KERNELS_PLAN)

test-apps: all $(MPI_TEST_PROGRAMS)
	@$(RUN_TESTS) --timeout 1800 $(call on,host,mpi/apps.py)

test-torch: $(O)/lib/libzcoll.so $(TORCH_PACKAGE) $(O)/torch/2.14/installed
	@$(RUN_TESTS) --timeout 1500 $(call on,host,torch/suite torch/nodes torch/install.py \
		torch/elastic torch/elastic-2.14 torch/elastic_nodes)

.PHONY: test-torch-upstream test-stacks
test-torch-upstream: $(O)/lib/libzcoll.so $(O)/torch/2.13/installed $(O)/torch/2.14/installed
	@$(RUN_TESTS) --timeout 1500 $(call on,host,torch/upstream-2.13 torch/upstream-2.14)

test-stacks: $(O)/lib/libzcoll.so $(O)/torch/$(TORCH_DEFAULT)/installed
	@test -e $(TOOLS_CACHE)/ray/ready || { echo "run 'make setup $@'"; exit 1; }
	@$(RUN_TESTS) --timeout 1500 $(call on,host,torch/stacks)

.PHONY: test-check
test-check: $(O)/bin/zcoll
	@$(RUN_TESTS) --timeout 900 $(call on,6.12x2,tools/zcoll/check/guests.py)

.PHONY: test-python
test-python: $(O)/bin/zcoll
	@$(RUN_TESTS) --timeout 3000 $(call on,host,python/packages.py)

test-packages:
	@$(RUN_TESTS) --timeout 1800 $(call on,drivers,tools/packaging/packages.py)

.PHONY: test-distributions
test-distributions: all
	@$(RUN_TESTS) --timeout 1800 $(call on,host,$(call in,tools/packaging, \
		rpms.py modulefile.py recipe.py))

test-upgrades:
	@TEST_OTHER_KERNELS='5.10 newest' $(MAKE) --no-print-directory test-packages

.PHONY: test-kbuild
test-kbuild: $(O)/bin/zcoll
	@$(RUN_TESTS) --timeout 1800 \
		$(call on,drivers,tools/packaging/ofed.py kmod/kbuild/backports.py)

test-dkms: deb
	@$(RUN_TESTS) --timeout 7200 $(call on,drivers,tools/packaging/dkms.py)

# Each part of the soak can be made alone.
SOAK = $(RUN_TESTS) --timeout 86400
SOAK_PARTS := $(addprefix soak-,debug kills fuzz bare library parsers sanitizers)

.PHONY: $(SOAK_PARTS)
soak:
	@for part in $(SOAK_PARTS); do $(MAKE) --no-print-directory $$part || exit; done

soak-debug: test-programs
	@$(RUN_TESTS) $(call plan,debug,soak)

soak-kills: $(T)/kmod/stress/kills $(T)/kmod/stress/races
	@TEST_KILLS=$${TEST_KILLS:-1000} TEST_RACES=$${TEST_RACES:-30} \
		$(SOAK) --on debug $^

soak-fuzz: $(T)/kmod/stress/fuzz
	@TEST_FUZZ_SECONDS=$${TEST_FUZZ_SECONDS:-3600} $(SOAK) --on debug $<

soak-bare: $(call locate,$(call in,kmod,ioctl lifetime mapping ring stale dma/copy) \
		coll/properties-pin)
	@$(RUN_TESTS) --on bare $^

soak-library: $(T)/coll/soak
	@TEST_SOAK_SECONDS=$${TEST_SOAK_SECONDS:-600} $(SOAK) --on host $<

soak-parsers: all $(PARSERS)
	@TEST_PARSER_SECONDS=$${TEST_PARSER_SECONDS:-120} $(SOAK) --on host selftests/parsers/run

soak-sanitizers:
	@for sanitizer in address,undefined thread; do \
		TSAN_OPTIONS=die_after_fork=0 TEST_SLOWDOWN=$${TEST_SLOWDOWN:-5} \
			$(MAKE) --no-print-directory test-host \
			O=$(O)/$${sanitizer%,*} SANITIZE=$$sanitizer || exit; done
