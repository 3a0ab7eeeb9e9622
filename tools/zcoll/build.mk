# SPDX-License-Identifier: MIT

TOOL_OBJS := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/zcoll/*.c tools/zcoll/*/*.c) \
	tools/bench/common/timing.c tools/bench/common/pattern.c)

# The library exports neither its planners nor its tuning files, so we link a copy.
# The copy has an error message of its own, under another name than the export.
TOOL_OBJS += $(patsubst %.c,$(O)/obj/inner/%.o,$(wildcard lib/plan/*.c) \
	$(addprefix lib/base/,error.c parse.c settings.c util.c) \
	$(addprefix lib/boot/,caches.c cpus.c tuning_file.c tuning_load.c))

$(O)/obj/inner/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Ilib -Dzcoll_last_error=inner_error \
		-MMD -MP -c -o $@ $<

$(O)/obj/tools/zcoll/%: OBJ_FLAGS += -Ilib
$(O)/obj/tools/zcoll/ps/module.o: OBJ_FLAGS += $(LIBNL_CFLAGS)
$(O)/obj/tools/zcoll/report/json.o: tools/zcoll/report/page.html

$(O)/bin/zcoll: $(TOOL_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $(TOOL_OBJS) -L$(O)/lib -lzcoll \
		-lm -ldl -Wl,-rpath,'$$ORIGIN/../lib'

all: $(O)/bin/zcoll
