# SPDX-License-Identifier: MIT

REDUCE_SRCS := $(wildcard lib/reduce/*.c)
LIB_SRCS += $(REDUCE_SRCS)

# These follow CFLAGS, so that no choice there changes a result. Instruction
# sets are enabled by function attributes, and need no flag.
REDUCE_FLAGS := -fno-fast-math -ffp-contract=off
$(REDUCE_SRCS:%.c=$(O)/obj/%.o): OBJ_FLAGS += $(REDUCE_FLAGS)
