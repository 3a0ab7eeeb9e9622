# SPDX-License-Identifier: MIT

# Without the environment, or under a sanitizer, the tests skip.
TORCH_PACKAGE := $(if $(SANITIZE),,$(if $(wildcard \
	$(TOOLS_CACHE)/torch$(TORCH_DEFAULT)/ready),$(O)/torch/$(TORCH_DEFAULT)/installed))
TORCH_TESTS := selftests/torch/suite selftests/torch/nodes

HOST_TESTS += $(TORCH_TESTS)
TEST_DEPS += $(TORCH_PACKAGE)

.PHONY: test-torch
test-torch: $(O)/lib/libzcoll.so $(TORCH_PACKAGE)
	@$(RUN_TESTS) --timeout 1500 --on host $(TORCH_TESTS) selftests/torch/install.py
