# SPDX-License-Identifier: MIT

CHANTEST_OUT := $(O)/selftests/channel
CHANTEST_OBJ := $(O)/obj/selftests/channel
CHANTESTS := $(addprefix $(CHANTEST_OUT)/,cache calls)

$(CHANTEST_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(CHANTEST_OBJ)/cache-pin.o: selftests/channel/cache.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DON_MODULE $(ALL_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

# The harness's variables are set by a later file, so its objects are named here.
$(CHANTESTS) $(CHANTEST_OUT)/cache-pin: $(CHANTEST_OUT)/%: $(CHANTEST_OBJ)/%.o \
		$(CHANTEST_OBJ)/ends.o \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o check.o job.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

HOST_TESTS += $(CHANTESTS)
GUEST_TESTS_6.12 += $(CHANTEST_OUT)/cache-pin
