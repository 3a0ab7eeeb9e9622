# SPDX-License-Identifier: MIT

HOST_TESTS += selftests/models/check
