# SPDX-License-Identifier: MIT

# The programs of Documentation/internals/scaling.md.
SCALING_OBJS := $(addprefix $(O)/obj/tools/bench/,scaling/job.o common/pattern.o common/harness.o)

$(O)/bench/counts $(O)/bench/growth: $(O)/bench/%: $(O)/obj/tools/bench/scaling/%.o \
		$(SCALING_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) \
		-L$(O)/lib -lzcoll -Wl,-rpath,'$$ORIGIN/../lib'

# It defines memcpy(), which a fortified header would too.
$(O)/obj/tools/bench/scaling/counts.o: OBJ_FLAGS += -U_FORTIFY_SOURCE

# lines has its own copy of what a blocking call runs, but for the arithmetic.
# With these flags gcc calls a hook for each access, and needs no runtime.
HOOKED_SRCS := $(filter lib/core/% lib/coll/node/% lib/%/collective.c,$(LIB_SRCS))
HOOKED_FLAGS := -U_FORTIFY_SOURCE -fsanitize=kernel-address --param asan-stack=0 \
	--param asan-globals=0 --param asan-instrumentation-with-call-threshold=0

$(eval $(call variant,hooked,$$(COMPILE) $$(LIB_CPPFLAGS) $$(HOOKED_FLAGS)))

$(O)/obj/tools/bench/scaling/lines.o: OBJ_FLAGS += -Ilib
$(O)/bench/lines: $(O)/obj/tools/bench/scaling/lines.o $(SCALING_OBJS) \
		$(HOOKED_SRCS:%.c=$(O)/obj/hooked/%.o) \
		$(filter-out $(HOOKED_SRCS:%.c=$(O)/obj/%.o),$(LIB_OBJS))
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--wrap=memcpy,--wrap=memcmp -o $@ $^

.PHONY: bench-counts bench-growth
bench-counts: $(O)/bench/counts
	@BUILD_DIR=$(abspath $(O)) tools/vm/run --kernel 6.12 -- $<

bench-growth: $(O)/bench/growth $(O)/bench/lines
	@$(O)/bench/growth $(RANKS)
	@echo; $(O)/bench/lines $(RANKS)
