# SPDX-License-Identifier: MIT

# A library built with a sanitizer does not link with plain programs.
HOST_TESTS += $(if $(SANITIZE),,selftests/package/install.py)

.PHONY: test-packages test-dkms
test-packages:
	@$(RUN_TESTS) --timeout 1800 --on drivers selftests/package/packages.py

test-dkms: deb
	@$(RUN_TESTS) --timeout 7200 --on drivers selftests/package/dkms.py
