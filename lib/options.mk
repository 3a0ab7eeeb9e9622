# SPDX-License-Identifier: MIT

# Optional libraries. The zcoll command links json-c. The others are loaded at run
# time, so the build needs only their headers.
# WITH_NAME=auto uses them if the compiler finds them, yes insists on
# them, and no leaves them out. Without them, ZCOLL_NO_NAME is defined.
WITH_HWLOC ?= auto
WITH_PMIX ?= auto
WITH_LIBNL ?= auto
WITH_LIBNL_GENL ?= $(WITH_LIBNL)
WITH_VERBS ?= auto
WITH_OFI ?= auto
WITH_JSON_C ?= auto

# Where the headers are, if not on the compiler's own path. libnl's serve any CPU.
PMIX_INCLUDE ?= $(wildcard /usr/lib/$(shell $(CC) -print-multiarch)/pmix2/include)
LIBNL_CFLAGS ?= -isystem /usr/include/libnl3
OPTION_INCLUDES := $(PMIX_INCLUDE:%=-isystem %) $(LIBNL_CFLAGS)

# For each: a header, the Debian package that has it, and what it is for.
OPTIONS := HWLOC PMIX LIBNL LIBNL_GENL VERBS OFI JSON_C
OPTION_HWLOC := hwloc.h libhwloc-dev caches, NUMA nodes and sockets
OPTION_PMIX := pmix.h libpmix-dev start-up across nodes under Open MPI and PMIx
OPTION_LIBNL := netlink/route/addr.h libnl-route-3-dev more than one network rail
OPTION_LIBNL_GENL := netlink/genl/genl.h libnl-genl-3-dev the module in zcoll ps and top
OPTION_VERBS := rdma/rdma_cma.h librdmacm-dev RDMA without the module
OPTION_OFI := rdma/fabric.h libfabric-dev Slingshot, EFA and Omni-Path
OPTION_JSON_C := json-c/json.h libjson-c-dev the zcoll command

option_header = $(word 1,$(OPTION_$(1)))
option_package = $(word 2,$(OPTION_$(1)))
option_use = $(wordlist 3,99,$(OPTION_$(1)))
option_found = $(shell $(CC) $(ALL_CPPFLAGS) $(CFLAGS) $(OPTION_INCLUDES) \
	-include $(option_header) -E -xc /dev/null >/dev/null 2>&1 && echo found)

$(foreach o,$(OPTIONS),$(if $(filter yes no auto,$(WITH_$(o))),, \
	$(error WITH_$(o) must be yes, no or auto, not '$(WITH_$(o))')))

OPTIONS_ON := $(strip $(foreach o,$(OPTIONS), \
	$(if $(filter no,$(WITH_$(o))),,$(if $(call option_found,$(o)),$(o)))))
OPTIONS_OFF := $(filter-out $(OPTIONS_ON),$(OPTIONS))
OPTIONS_MISSING := $(strip $(foreach o,$(OPTIONS_OFF),$(if $(filter yes,$(WITH_$(o))),$(o))))
ALL_CPPFLAGS += $(OPTIONS_OFF:%=-DZCOLL_NO_%)

# Every object depends on this file, which is written only when the choice changes.
# A missing library is an error here, and not above, so that "make clean" works.
OPTIONS_FILE := $(O)/obj/options

ifneq ($(shell cat $(OPTIONS_FILE) 2>/dev/null),$(strip with $(OPTIONS_ON) $(OPTIONS_MISSING:%=missing)))
.PHONY: $(OPTIONS_FILE)
endif

$(OPTIONS_FILE):
	$(foreach o,$(OPTIONS_MISSING),$(error WITH_$(o)=yes, but $(CC) cannot include \
		$(call option_header,$(o)): install $(call option_package,$(o))))
	@mkdir -p $(@D)
	@echo with $(OPTIONS_ON) >$@

option_state = $(if $(filter $(1),$(OPTIONS_ON)),yes,no)
option_why = $(if $(filter $(1),$(OPTIONS_ON)),,$(if $(filter no,$(WITH_$(1))), \
	(turned off), (needs $(option_package))))
SHOW_OPTIONS = echo 'Optional libraries:'; printf '  %-20s %s\n' $(foreach o,$(OPTIONS), \
	'WITH_$(o)=$(call option_state,$(o))' \
	'$(strip $(call option_use,$(o)) $(call option_why,$(o)))')
