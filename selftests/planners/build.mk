# SPDX-License-Identifier: MIT

PLANNERS_TESTS := $(addprefix $(O)/selftests/planners/,flaws properties)

$(O)/obj/selftests/planners/%.o: OBJ_FLAGS += -Ilib $(KSELFTEST_FLAGS) \
	-Wno-missing-prototypes

$(PLANNERS_TESTS): $(O)/selftests/planners/%: $(O)/obj/selftests/planners/%.o \
		$(patsubst %.c,$(O)/obj/%.o,$(wildcard lib/plan/*.c) \
			lib/base/error.c lib/base/util.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) $(PLANNERS_LDFLAGS) -o $@ $^

$(O)/selftests/planners/properties: PLANNERS_LDFLAGS := -Wl,--wrap=calloc

HOST_TESTS += $(PLANNERS_TESTS) selftests/tools/plan.py
