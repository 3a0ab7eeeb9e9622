# SPDX-License-Identifier: MIT

# A library built with a sanitizer does not link with plain programs.
HOST_TESTS += $(if $(SANITIZE),,selftests/package/install.py)

.PHONY: test-packages test-upgrades test-dkms
test-packages:
	@$(RUN_TESTS) --timeout 1800 --on drivers selftests/package/packages.py

test-upgrades:
	@TEST_OTHER_KERNELS='5.10 newest' $(MAKE) --no-print-directory test-packages

test-dkms: deb
	@$(RUN_TESTS) --timeout 7200 --on drivers selftests/package/dkms.py
