#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""dpkg, dkms and the compiler all run in the guest, on the result of make deb."""

from common import BUILD, check_in_guest, guest_kernel, tap


def test_guest_builds_loads_and_uses_the_module():
    check_in_guest(BUILD / "deb", "--build", guest_kernel())


tap.main(globals())
