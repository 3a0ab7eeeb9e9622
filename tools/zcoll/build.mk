# SPDX-License-Identifier: MIT

TOOL_OBJS := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/zcoll/*.c))

$(O)/bin/zcoll: $(TOOL_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(TOOL_OBJS) -L$(O)/lib -lzcoll \
		-lm -Wl,-rpath,'$$ORIGIN/../lib'

all: $(O)/bin/zcoll
