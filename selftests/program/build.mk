# SPDX-License-Identifier: MIT

PROGRAM_TESTS := $(addprefix $(O)/selftests/program/,builder parts planners trouble)

$(O)/obj/selftests/program/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) -Iselftests/lib \
	-Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-prototypes

$(PROGRAM_TESTS): $(O)/selftests/program/%: $(O)/obj/selftests/program/%.o \
		$(TEST_HARNESS_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TEST_LINK_ZCOLL)

HOST_TESTS += $(PROGRAM_TESTS)
