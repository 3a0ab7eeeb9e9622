# SPDX-License-Identifier: MIT

MESSAGE_OUT := $(O)/selftests/message
MESSAGE_OBJ := $(O)/obj/selftests/message
MESSAGE_TESTS := $(addprefix $(MESSAGE_OUT)/,delivery failure order random)

$(MESSAGE_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(MESSAGE_OBJ)/delivery-pin.o: selftests/message/delivery.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -DON_MODULE $(ALL_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

$(MESSAGE_TESTS) $(MESSAGE_OUT)/delivery-pin: $(MESSAGE_OUT)/%: $(MESSAGE_OBJ)/%.o \
		$(MESSAGE_OBJ)/letter.o $(O)/obj/selftests/lib/host.o \
		$(TEST_HARNESS_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

# These call the library's own functions.
MESSAGE_INSIDERS := $(addprefix $(MESSAGE_OUT)/,backlog sink)
$(MESSAGE_OBJ)/backlog.o $(MESSAGE_OBJ)/sink.o: OBJ_FLAGS += -Ilib
$(MESSAGE_OUT)/backlog: MESSAGE_WRAPPED := mprotect zcoll_peer_status zcoll_waiter_look
$(MESSAGE_INSIDERS): $(MESSAGE_OUT)/%: $(MESSAGE_OBJ)/%.o $(MESSAGE_OBJ)/letter.o \
		$(TEST_HARNESS_OBJS) $(O)/lib/libzcoll.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(MESSAGE_WRAPPED:%=-Wl,--wrap=%) -o $@ $^

HOST_TESTS += $(MESSAGE_TESTS) $(MESSAGE_INSIDERS)
GUEST_TESTS_6.12 += $(MESSAGE_OUT)/delivery-pin
