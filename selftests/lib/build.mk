# SPDX-License-Identifier: MIT

# The harness for tests that run ranks. Link a test with $(TEST_HARNESS_OBJS)
# and $(TEST_LINK_ZCOLL), and make it depend on $(O)/lib/libzcoll.so.
TEST_HARNESS_OBJS = $(addprefix $(O)/obj/selftests/lib/,buffer.o check.o job.o)
TEST_LINK_ZCOLL = -L$(O)/lib -lzcoll -Wl,-rpath,'$$ORIGIN/../../lib'

LIBTEST_OUT := $(O)/selftests/lib
LIBTEST_OBJ := $(O)/obj/selftests/lib
LIBTEST_COMMON := $(TEST_HARNESS_OBJS) \
	$(addprefix $(LIBTEST_OBJ)/,call.o host.o reference.o trial.o)
LIBTESTS := arguments arithmetic failure fallback fork init manners memory \
	mismatch properties settings sizes soak wide

# Callbacks ignore parameters, tables omit fields, and kselftest's fixtures have
# no prototypes.
$(LIBTEST_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -fno-fast-math \
	-ffp-contract=off -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wno-missing-prototypes

$(LIBTEST_OBJ)/properties-pin.o: selftests/lib/properties.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DON_MODULE $(ALL_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

$(addprefix $(LIBTEST_OUT)/,$(LIBTESTS) linking properties-pin smoke): \
		$(LIBTEST_OUT)/%: $(LIBTEST_OBJ)/%.o $(LIBTEST_COMMON) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

$(LIBTEST_OUT)/smoke-static: $(LIBTEST_OBJ)/smoke.o $(LIBTEST_COMMON) \
		$(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -lm

# smoke-address and smoke-thread. The arithmetic is slow to compile and holds no
# state, so they take its objects from this build.
LIBTEST_SANITIZERS := address thread
LIBTEST_SANITIZED := $(filter-out $(REDUCE_SRCS),$(LIB_SRCS)) \
	$(patsubst $(O)/obj/%.o,%.c,$(LIBTEST_COMMON)) selftests/lib/smoke.c

define sanitized_smoke
$(O)/obj/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CPPFLAGS) -Ilib $$(ALL_CFLAGS) -O1 -fsanitize=$(1) \
		-Wno-tsan -MMD -MP -c -o $$@ $$<

$(LIBTEST_OUT)/smoke-$(1): $(LIBTEST_SANITIZED:%.c=$(O)/obj/$(1)/%.o) \
		$(REDUCE_SRCS:%.c=$(O)/obj/%.o)
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CFLAGS) -fsanitize=$(1) $$(LDFLAGS) -o $$@ $$^ -lm
endef
$(foreach s,$(LIBTEST_SANITIZERS),$(eval $(call sanitized_smoke,$(s))))

$(LIBTEST_OUT)/linking: | $(LIBTEST_OUT)/smoke \
	$(addprefix $(LIBTEST_OUT)/smoke-,static $(LIBTEST_SANITIZERS))

# A sanitizer mixes with neither another one nor another allocator.
HOST_TESTS += $(addprefix $(LIBTEST_OUT)/,$(LIBTESTS) $(if $(SANITIZE),,linking))
LONG_GUEST_TESTS += $(LIBTEST_OUT)/properties-pin
