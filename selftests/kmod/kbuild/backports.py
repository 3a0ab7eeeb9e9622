#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The modules build without a warning on kernels that have backported interfaces.

A header in ../provider/backports stands in for them: it is included in every file,
on top of a guest kernel's headers.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[2]
sys.path.append(str(TOP / "selftests/harness"))

import tap  # noqa: E402


def build(kernel: str) -> tuple[set[str], Path]:
    """Returns the probes that succeeded, and the folder of the modules."""
    check = [str(TOP / "tools/vm/prepare"), "--check", kernel]
    kdir = subprocess.check_output(check, text=True).strip() + "/build"
    out = Path(os.environ["BUILD_DIR"], "kmod", f"backports-{kernel}")
    (out / "zcoll.ko.inputs").unlink(missing_ok=True)
    flags = f"KCFLAGS=-Werror -include {HERE.parent}/provider/backports/{kernel}.h"
    argv = [str(TOP / "tools/vm/build-module"), kdir, str(out), flags]
    subprocess.check_call([*argv, "OFED_DIR=none", "NEED_RDMA=1"])
    return set(
        re.findall(r"ZCOLL_HAVE_(\w+)", (out / "kmod/probes.h").read_text())
    ), out


def test_no_decision_goes_by_a_version() -> None:
    pattern = re.compile(r"LINUX_VERSION|KERNEL_VERSION|RHEL_|SUSE_|\$\(PATCHLEVEL")
    sources = [*TOP.glob("kmod/**/*.[ch]"), *TOP.glob("kmod/**/Kbuild*")]
    assert len(sources) > 40
    assert not [path for path in sources if pattern.search(path.read_text())]


def test_5_10_with_the_first_folios() -> None:
    found, _ = build("5.10")
    assert {"STRUCT_FOLIO", "VMA_LOOKUP", "VM_FLAGS_SET"} <= found, found
    assert "FOLIO_TESTS" not in found, found


def test_6_1_with_huge_pfn_mappings() -> None:
    found, out = build("6.1")
    assert {"FOLIO_TESTS", "PAGE_ENTRY_SIZE", "PFN_T", "VM_FLAGS_SET"} <= found, found
    assert "UNQUOTED_NAMESPACE" not in found, found
    assert b"vmf_insert_pfn_pmd" in (out / "zcoll.ko").read_bytes()
    assert b"import_ns=ZCOLL\0" in (out / "zcoll_rdma.ko").read_bytes()


tap.main(globals())
