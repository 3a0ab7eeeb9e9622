#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""kmod/find-ofed takes the tree that is for the kernel, and no other."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
sys.path.append(str(TOP / "selftests/harness"))

import tap  # noqa: E402

RELEASE = "5.14.21-150500.55.7-azure"
OTHER = "5.14.21-150500.53-azure"
ARCH = os.uname().machine


def find(trees: dict[str, str | None], **settings: str) -> tuple[str | None, str]:
    """Each tree records that kernel, or none. Returns the choice and the notices."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        files = {
            "kernel/include/generated/utsrelease.h": f'#define UTS_RELEASE "{RELEASE}"',
            "sources/include/rdma/rdma_cm.h": "text",
        }
        for tree, release in trees.items():
            files[f"{tree}/Module.symvers"] = "text"
            files[f"{tree}/include/rdma/rdma_cm.h"] = "text"
            if release:
                files[f"{tree}/configure.mk.kernel"] = f"KVERSION={release}"
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
        done = subprocess.run(
            [TOP / "kmod/find-ofed", "kernel"],
            env={"PATH": os.environ["PATH"], "OFED_ROOT": str(root), **settings},
            cwd=root,
            capture_output=True,
            text=True,
            check=False,
        )
    choice = done.stdout.strip().removeprefix(f"{root}/")
    return None if done.returncode else choice, done.stderr


def test_layouts_in_order() -> None:
    places = [
        f"ofa_kernel-dkms/{ARCH}/{RELEASE}",
        f"ofa_kernel/{ARCH}/{RELEASE}",
        f"ofa_kernel/{RELEASE}",
        "ofa_kernel/azure",
        "ofa_kernel/default",
    ]
    for n, place in enumerate(places):
        assert find(dict.fromkeys(places[n:], RELEASE))[0] == place
    assert find({}) == ("", "")


def test_a_tree_with_no_record_goes_by_its_name() -> None:
    assert find({f"ofa_kernel/{RELEASE}": None})[0] == f"ofa_kernel/{RELEASE}"
    assert find({"ofa_kernel/default": None})[0] == ""


def test_a_tree_for_another_kernel_is_refused() -> None:
    trees: dict[str, str | None] = {"ofa_kernel/default": OTHER}
    choice, notices = find(trees)
    assert choice == "" and f"for kernel {OTHER}, not {RELEASE}" in notices, notices
    assert "the kernel's own RDMA" in notices, notices
    assert find(trees, OFED_DIR="ofa_kernel/default")[0] is None
    assert find(trees, OFED_KERNEL=OTHER)[0] == "ofa_kernel/default"


def test_a_named_folder() -> None:
    trees: dict[str, str | None] = {"ofa_kernel/default": RELEASE, "mine": RELEASE}
    assert find(trees, OFED_DIR="mine")[0] == "mine"
    assert find(trees, OFED_DIR="none") == ("", "")
    choice, notices = find(trees, OFED_DIR="sources")
    assert choice is None and "has no Module.symvers" in notices, notices


tap.main(globals())
