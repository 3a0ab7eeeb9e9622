# SPDX-License-Identifier: MIT

EXAMPLES := $(patsubst Documentation/examples/%.c,$(O)/selftests/examples/%, \
	$(wildcard Documentation/examples/*.c))

# As a user would build them: the public headers and nothing else.
$(EXAMPLES): $(O)/selftests/examples/%: Documentation/examples/%.c \
		$(wildcard include/zcoll/*.h) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) -Iinclude $(ALL_CFLAGS) $(LDFLAGS) -o $@ $< $(TEST_LINK_ZCOLL)

TEST_DEPS += $(EXAMPLES)
HOST_TESTS += selftests/examples/run
