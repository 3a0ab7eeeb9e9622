# SPDX-License-Identifier: MIT

# "make test-ofi": the suites for paths between nodes, on path ofi, with each provider
# that needs no hardware, and with both Debian's libfabric and conda-forge's.
OFI_LIBRARIES ?= debian conda-forge
OFI_PROVIDERS ?= tcp udp verbs
OFI_LIBRARY_PATH_conda-forge := $(TOOLS_CACHE)/libfabric/env/lib

$(T)/transport/ofi/loss $(T)/transport/ofi/modes: $(call test_objects,transport/ofi/strict)
$(T)/transport/ofi/modes: LINK_FLAGS := -Wl,--wrap=glob
$(T)/transport/ofi/guests: $(call test_objects,harness/guest)
$(T)/transport/ofi/conformance: $(call test_objects,harness/guest)

# $(call ofi_run,LIBRARY,PROVIDER)
ofi_run = echo '$(1) libfabric, provider $(2)'; \
	LD_LIBRARY_PATH=$(OFI_LIBRARY_PATH_$(1)) FI_PROVIDER=$(2) $(if $(filter verbs,$(2)), \
		$(RUN_TESTS) $(call on,6.12x2,$(OFI_CLUSTER_TESTS)), \
		TEST_NET_PATH=ofi $(RUN_TESTS) $(call on,host,$(OFI_HOST_TESTS))) || status=1;

.PHONY: test-ofi
test-ofi: $(call locate,$(OFI_HOST_TESTS) $(OFI_CLUSTER_TESTS))
	@test -z '$(filter conda-forge,$(OFI_LIBRARIES))' || test -e $(TOOLS_CACHE)/libfabric/ready || \
		{ echo "run 'make setup $@'"; exit 1; }
	@status=0; $(foreach library,$(OFI_LIBRARIES),$(foreach provider,$(OFI_PROVIDERS), \
		$(call ofi_run,$(library),$(provider)))) exit $$status
