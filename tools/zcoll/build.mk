# SPDX-License-Identifier: MIT

TOOL_OBJS := $(call objects,$(wildcard tools/zcoll/*.c tools/zcoll/*/*.c tools/zcoll/*/*/*.c) \
	$(addprefix tools/bench/common/,timing.c pattern.c))

# The library exports neither its planners nor its tuning files, so the tool links a
# copy. The copy has its own last error, under another name than the exported one.
$(eval $(call variant,inner,$$(COMPILE) -Ilib -Dzcoll_last_error=inner_error))

TOOL_OBJS += $(call objects,$(filter lib/plan/%,$(LIB_SRCS)) \
	$(addprefix lib/base/,error.c lock.c parse.c settings.c util.c) \
	$(filter lib/topo/%,$(LIB_SRCS)),inner)

$(O)/obj/tools/zcoll/%: OBJ_FLAGS += $(LIB_CPPFLAGS)
$(O)/obj/tools/zcoll/report/json.o: tools/zcoll/report/page.html

LINK_TOOL = $(CC) $(ALL_CFLAGS) $(LDFLAGS) $(TOOL_OBJS) -L$(O)/lib -lzcoll -ljson-c -lm -ldl

# Without json-c, "make" leaves the tool out, and only goals that need it fail.
TOOL := $(if $(filter JSON_C,$(OPTIONS_ON)),$(O)/bin/zcoll)

ifdef TOOL
$(TOOL): $(TOOL_OBJS) $(O)/lib/libzcoll.so
	@mkdir -p $(@D)
	$(LINK_TOOL) -o $@ -Wl,-rpath,'$$ORIGIN/../lib'
else
.PHONY: $(O)/bin/zcoll
$(O)/bin/zcoll:
	$(error The zcoll command needs json-c$(call option_why,JSON_C))
endif

all: $(TOOL)
demo: $(filter-out $(TOOL),$(O)/bin/zcoll)
