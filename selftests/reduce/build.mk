# SPDX-License-Identifier: MIT

REDUCE_OUT := $(O)/selftests/reduce
REDUCE_TESTS := answers compare partial
REDUCE_OBJS := $(REDUCE_SRCS:.c=.o) selftests/reduce/common.o

$(O)/obj/selftests/reduce/%.o: OBJ_FLAGS += -Ilib $(KSELFTEST_FLAGS) \
	$(REDUCE_FLAGS) -Wno-missing-prototypes

$(REDUCE_TESTS:%=$(REDUCE_OUT)/%): $(REDUCE_OUT)/%: \
		$(O)/obj/selftests/reduce/%.o $(REDUCE_OBJS:%=$(O)/obj/%)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ -lm

HOST_TESTS += $(REDUCE_TESTS:%=$(REDUCE_OUT)/%)

# The same programs for arm64, each behind a script that emulates it or skips.
ARM64_CC ?= aarch64-linux-gnu-gcc

$(O)/obj/arm64/%.o: %.c
	@mkdir -p $(@D)
	$(ARM64_CC) $(ALL_CPPFLAGS) -Ilib $(KSELFTEST_FLAGS) -std=gnu11 -O2 \
		$(WARNINGS) -Wno-missing-prototypes $(REDUCE_FLAGS) -MMD -MP -c -o $@ $<

$(REDUCE_TESTS:%=$(REDUCE_OUT)/arm64/%): $(REDUCE_OUT)/arm64/%: \
		$(O)/obj/arm64/selftests/reduce/%.o $(REDUCE_OBJS:%=$(O)/obj/arm64/%)
	@mkdir -p $(@D)
	$(ARM64_CC) -static -o $@ $^ -lm

$(REDUCE_TESTS:%=$(REDUCE_OUT)/%-arm64): $(REDUCE_OUT)/%-arm64: \
		selftests/reduce/emulate \
		$(if $(shell command -v $(ARM64_CC)),$(REDUCE_OUT)/arm64/%)
	install -D $< $@

HOST_TESTS += $(REDUCE_TESTS:%=$(REDUCE_OUT)/%-arm64)
