# SPDX-License-Identifier: MIT

REDUCE_SRCS := $(wildcard lib/reduce/*.c)
LIB_SRCS += $(REDUCE_SRCS)

# These follow CFLAGS, so that no choice there changes a result. Instruction
# sets are enabled by function attributes, and need no flag.
REDUCE_FLAGS := -fno-fast-math -ffp-contract=off
$(REDUCE_SRCS:%.c=$(O)/obj/%.o): OBJ_FLAGS += $(REDUCE_FLAGS)

# Tracking variables through so much inlining doubles the time to compile. One
# wide load of two fields that the caller has just stored would stall.
$(patsubst %,$(O)/obj/lib/reduce/%.o,avx2 avx512 neon): OBJ_FLAGS += \
	$(if $(filter -g,$(CFLAGS)),-g1) -fno-tree-slp-vectorize
