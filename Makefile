# SPDX-License-Identifier: MIT

# Everything is built under $(O). SANITIZE=address, thread or undefined builds
# with that sanitizer: give such a build an O of its own. lib/options.mk has the
# choice of optional libraries.
O ?= build
CFLAGS ?= -O2 -g
KDIR ?= /lib/modules/$(shell uname -r)/build
export TOOLS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/zcoll

# Warnings are errors only for "make lint" and CI: a user's newer compiler may have more.
WERROR ?= $(if $(filter lint,$(MAKECMDGOALS)),yes,no)
WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes $(if $(filter yes,$(WERROR)),-Werror)
ALL_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Iinclude/uapi $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -pthread $(WARNINGS) \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -Wno-tsan) $(CFLAGS)

ifneq ($(filter setup,$(MAKECMDGOALS)),)

# The other goals go to a second make, which starts when set-up has ended and
# so sees what it installed.
GOALS := $(filter-out setup,$(MAKECMDGOALS))

.PHONY: setup $(GOALS)
setup:
	@$(if $(filter demo,$(GOALS)),tools/logged $(O)/setup.log 'Installing what is missing') \
		tools/setup $(GOALS)
	$(if $(GOALS),+@$(MAKE) --no-print-directory $(GOALS))

$(GOALS): setup
	@:

else

.PHONY: all clean demo format kmod lint
all:
	@$(SHOW_OPTIONS)

include lib/options.mk

COMPILE = $(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS)

$(O)/obj/%.o: %.c $(OPTIONS_FILE)
	@mkdir -p $(@D)
	$(COMPILE) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

# $(eval $(call variant,NAME,COMMAND)) lets COMMAND, a compiler and its flags, build
# any source a second time, under $(O)/obj/NAME.
define variant
$(O)/obj/$(1)/%.o: %.c $(OPTIONS_FILE)
	@mkdir -p $$(@D)
	$(2) $$(OBJ_FLAGS) -MMD -MP -c -o $$@ $$<
endef

# $(call objects,SOURCES[,VARIANT])
objects = $(patsubst %.c,$(O)/obj/$(2:%=%/)%.o,$(1))

# An archive for use inside the build. Its members are its prerequisites.
$(O)/obj/%.a:
	@rm -f $@
	$(AR) rcsT $@ $^

include lib/build.mk lib/mpi/build.mk tools/packaging/build.mk
include lib/torch/build.mk
-include tools/zcoll/build.mk tools/bench/build.mk tools/bench/counts.mk
-include selftests/build.mk
-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)

demo: | $(filter all,$(MAKECMDGOALS))
	+@tools/logged $(O)/build.log 'Building zcoll' $(MAKE) --no-print-directory all
	$(O)/bin/zcoll run -n 2 -- $(O)/bin/zcoll bench

kmod:
	tools/vm/build-module $(KDIR) $(O)/kmod/host
	@echo built $(O)/kmod/host/zcoll*.ko

setup-kernel-%:
	@tools/setup $@

# CHECKS and FILES narrow these two: see tools/lint.
lint: $(O)/lib/libzcoll.so
	@BUILD_DIR=$(abspath $(O)) tools/lint $(CHECKS) -- $(FILES)

format:
	@tools/lint reformat -- $(FILES)

clean:
	rm -rf $(O)

endif
