# SPDX-License-Identifier: MIT

ENGINE_OUT := $(O)/selftests/engine
ENGINE_OBJ := $(O)/obj/selftests/engine
ENGINE_TESTS := $(addprefix $(ENGINE_OUT)/,choice operations trouble)

$(ENGINE_OBJ)/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Wno-unused-parameter \
	-Wno-missing-field-initializers -Wno-missing-prototypes

$(ENGINE_OUT)/operations: $(O)/obj/selftests/channel/ends.o \
	$(addprefix $(O)/obj/selftests/forms/,even.o scene.o uneven.o)

$(ENGINE_TESTS): $(ENGINE_OUT)/%: $(ENGINE_OBJ)/%.o $(ENGINE_OBJ)/exchange.o \
		$(O)/obj/selftests/guest/guest.o \
		$(addprefix $(O)/obj/selftests/lib/,buffer.o call.o check.o \
			host.o job.o reference.o trial.o) \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL) -lm

# Only the test provider can make trouble; arm64 has a real driver.
GUEST_TESTS_6.12 += $(ENGINE_TESTS)
GUEST_TESTS_6.1 += $(ENGINE_OUT)/operations
GUEST_TESTS_arm64 += $(ENGINE_OUT)/operations
