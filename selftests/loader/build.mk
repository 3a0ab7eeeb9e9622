# SPDX-License-Identifier: MIT

$(O)/obj/selftests/loader/%.o: OBJ_FLAGS += $(KSELFTEST_FLAGS) \
	-Wno-unused-parameter -Wno-missing-field-initializers -Wno-missing-prototypes

$(O)/selftests/loader/identity $(O)/selftests/loader/worker: \
		$(O)/selftests/loader/%: $(O)/obj/selftests/loader/%.o \
		$(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

$(O)/selftests/loader/identity: | $(O)/selftests/loader/worker $(O)/bin/zcoll

HOST_TESTS += $(O)/selftests/loader/identity
