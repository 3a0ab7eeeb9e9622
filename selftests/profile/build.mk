# SPDX-License-Identifier: MIT

$(O)/selftests/profile/subject: selftests/profile/subject.c $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

TEST_DEPS += $(O)/selftests/profile/subject
HOST_TESTS += $(addprefix selftests/profile/,record.py clocks.py nodes.py report.py)
