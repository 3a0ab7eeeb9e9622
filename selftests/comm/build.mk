# SPDX-License-Identifier: MIT

COMMTEST_OUT := $(O)/selftests/comm
COMMTESTS := derive early groups lifecycle requests shrink staging streams threads
# These run again under ASan and TSan, with the objects that lib/build.mk makes.
COMMTESTS_SANITIZED := groups requests streams threads
COMMTEST_FLAGS := $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes
COMMTEST_COMMON := comm/sum lib/buffer lib/check lib/host lib/job

$(O)/obj/selftests/comm/%.o: OBJ_FLAGS += $(COMMTEST_FLAGS)

$(addprefix $(COMMTEST_OUT)/,$(COMMTESTS) persistent_pin): $(COMMTEST_OUT)/%: \
		$(O)/obj/selftests/comm/%.o \
		$(COMMTEST_COMMON:%=$(O)/obj/selftests/%.o) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

define sanitized_commtests
$(O)/obj/$(1)/selftests/comm/%.o: ALL_CFLAGS += $(COMMTEST_FLAGS)

$(COMMTESTS_SANITIZED:%=$(COMMTEST_OUT)/%-$(1)): $(COMMTEST_OUT)/%-$(1): \
		$(O)/obj/$(1)/selftests/comm/%.o \
		$(COMMTEST_COMMON:%=$(O)/obj/$(1)/selftests/%.o) \
		$(patsubst %.c,$(O)/obj/$(1)/%.o,$(filter-out $(REDUCE_SRCS),$(LIB_SRCS))) \
		$(REDUCE_SRCS:%.c=$(O)/obj/%.o)
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) -fsanitize=$(1) $$(LDFLAGS) -o $$@ $$^ -lm

HOST_TESTS += $(if $(SANITIZE),,$(COMMTESTS_SANITIZED:%=$(COMMTEST_OUT)/%-$(1)))
endef

HOST_TESTS += $(addprefix $(COMMTEST_OUT)/,$(COMMTESTS))
$(foreach s,address thread,$(eval $(call sanitized_commtests,$(s))))
GUEST_TESTS_debug += $(COMMTEST_OUT)/persistent_pin
