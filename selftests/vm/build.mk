# SPDX-License-Identifier: MIT

HOST_TESTS += selftests/vm/runner.py

# It starts guests itself, from the host, so test-host leaves it out.
GUEST_DRIVERS += selftests/vm/guest.py
