# SPDX-License-Identifier: MIT

HOST_TESTS += $(if $(SANITIZE),,selftests/abi/check)
