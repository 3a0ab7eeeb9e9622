# SPDX-License-Identifier: MIT

GUESTTEST_OUT := $(O)/selftests/guest
GUESTTEST_OBJ := $(O)/obj/selftests/guest
# EACH and LONG exercise the module, so each kernel runs them, but the debug
# kernel runs LONG only in a soak. One kernel serves for the rest.
GUESTTEST_EACH := $(addprefix $(GUESTTEST_OUT)/,zero_copy)
GUESTTEST_LONG := $(addprefix $(GUESTTEST_OUT)/,cache lifetime memory)
GUESTTEST_ONCE := $(addprefix $(GUESTTEST_OUT)/,ages device limits containers)

$(GUESTTEST_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

# The harness's variables are set by a later file, so its objects are named here.
$(GUESTTEST_EACH) $(GUESTTEST_LONG) $(GUESTTEST_ONCE) $(GUESTTEST_OUT)/yama: \
		$(GUESTTEST_OUT)/%: $(GUESTTEST_OBJ)/%.o \
		$(addprefix $(GUESTTEST_OBJ)/,guest.o sums.o) \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o check.o host.o job.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

GUEST_TESTS += $(GUESTTEST_EACH)
GUEST_TESTS_6.12 += $(GUESTTEST_ONCE)
LONG_GUEST_TESTS += $(GUESTTEST_LONG)
GUEST_DRIVERS += selftests/guest/yama-guest
TEST_DEPS += $(GUESTTEST_OUT)/yama
