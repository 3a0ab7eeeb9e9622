# SPDX-License-Identifier: MIT

# Everything is built under $(O). SANITIZE=address, thread or undefined builds
# with that sanitizer: give such a build an O of its own.
O ?= build
CFLAGS ?= -O2 -g
export TOOLS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/zcoll

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes
ALL_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Iinclude/uapi $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -pthread $(WARNINGS) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE)) $(CFLAGS)

.PHONY: all clean
all:

$(O)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

include lib/build.mk
-include tools/zcoll/build.mk tools/bench/build.mk selftests/build.mk
-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)

clean:
	rm -rf $(O)
