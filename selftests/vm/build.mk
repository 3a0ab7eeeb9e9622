# SPDX-License-Identifier: MIT

HOST_TESTS += selftests/vm/runner.py

# They start guests themselves, from the host, so test-host leaves them out.
GUEST_DRIVERS += selftests/vm/guest.py selftests/vm/nodes.py

# With the module's tests that need no more than that small kernel has.
GUEST_TESTS_arm64 += selftests/vm/arm64 \
	$(addprefix $(O)/selftests/kmod/,ioctl lifetime mapping ring stale)
