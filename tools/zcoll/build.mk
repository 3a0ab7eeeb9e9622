# SPDX-License-Identifier: MIT

TOOL_OBJS := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/zcoll/*.c))

# The library does not export its planners, so zcoll plan links a copy of them.
# The copy has an error message of its own, under another name than the export.
TOOL_OBJS += $(patsubst %.c,$(O)/obj/planners/%.o,$(wildcard lib/plan/*.c) \
	lib/base/error.c lib/base/util.c)

$(O)/obj/planners/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Ilib -Dzcoll_last_error=plan_error \
		-MMD -MP -c -o $@ $<

$(O)/obj/tools/zcoll/plan%: OBJ_FLAGS += -Ilib
$(O)/obj/tools/zcoll/trace% $(O)/obj/tools/zcoll/report%: OBJ_FLAGS += -Ilib
$(O)/obj/tools/zcoll/report_json.o: tools/zcoll/report_page.html
$(O)/obj/tools/zcoll/board% $(O)/obj/tools/zcoll/why%: OBJ_FLAGS += -Ilib
$(O)/obj/tools/zcoll/ps% $(O)/obj/tools/zcoll/top.o: OBJ_FLAGS += -Ilib $(LIBNL_CFLAGS)

$(O)/bin/zcoll: $(TOOL_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(TOOL_OBJS) -L$(O)/lib -lzcoll \
		-lm -ldl -Wl,-rpath,'$$ORIGIN/../lib'

all: $(O)/bin/zcoll
