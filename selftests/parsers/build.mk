# SPDX-License-Identifier: MIT

PARSERS := $(patsubst %.c,$(O)/%,$(wildcard selftests/parsers/*.c))
FUZZ_CC ?= clang
FUZZ_FLAGS := -std=gnu11 -pthread -O1 -g -fsanitize=address,undefined \
	-fno-sanitize-recover=undefined

# The arithmetic is slow to compile and parses nothing.
FUZZED_SRCS := $(filter-out $(REDUCE_SRCS),$(LIB_SRCS)) \
	$(filter-out %/trace/trace.c,$(wildcard $(addprefix tools/zcoll/,common/*.c report/*.c trace/*.c)))

$(eval $(call variant,fuzzed,$$(FUZZ_CC) $$(ALL_CPPFLAGS) $$(LIB_CPPFLAGS) $$(FUZZ_FLAGS) \
	-fsanitize=fuzzer-no-link))

$(O)/obj/fuzzed/all.a: $(call objects,$(FUZZED_SRCS),fuzzed) $(call objects,$(REDUCE_SRCS))

$(PARSERS): $(O)/%: $(O)/obj/fuzzed/%.o $(O)/obj/fuzzed/all.a
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ -ljson-c

TEST_DEPS += $(if $(SANITIZE),,$(PARSERS))
