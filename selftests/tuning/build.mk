# SPDX-License-Identifier: MIT

HOST_TESTS += $(addprefix selftests/tuning/,file.py tune.py)
GUEST_TESTS_6.12 += selftests/tuning/with-module
