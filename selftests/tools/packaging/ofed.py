#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""DKMS beside a stand-in for a vendor's OFED, in a private mount namespace.

The stand-in has the layout of MLNX_OFED's tree, and a guest kernel's own RDMA
headers. The tests build on each other, in order.
"""

import os
import re
import shutil
import sys
from pathlib import Path

from common import BUILD, HERE, VERSION, attempt, guest_kernel, run, tap

KERNEL = guest_kernel("6.1")
RELEASE = next(KERNEL.glob("root/lib/modules/*")).name
TREE = Path("/usr/src/ofa_kernel", os.uname().machine, RELEASE)
INSTALLED = Path("/lib/modules", RELEASE, "updates/dkms")
KEPT = BUILD / "kmod/ofed"
DKMS_NAME = [f"zcoll/{VERSION}", "-k", RELEASE]
PRIVATE = ("/boot", "/etc/dkms", "/usr/lib/modules", "/usr/src", "/var/lib/dkms")

# As in the real one, each module depends on mlx_compat through its init function.
COMPAT = """
#include "../../compat/config.h"
#include <linux/module.h>
void backport_dependency_symbol(void);
#undef module_init
#define module_init(function) \\
    int __init init_module(void) { backport_dependency_symbol(); return function(); }
"""
NEEDS_COMPAT = (
    "#ifndef HAVE_VM_FLAGS_SET\n#error compat-2.6.h must come first\n#endif\n"
)


def tree_symbols() -> dict[str, list[str]]:
    """The RDMA core's exports, with other versions, as lines of Module.symvers."""
    symbols = {}
    for line in (KERNEL / "build/Module.symvers").read_text().splitlines():
        version, name, module, *rest = line.split("\t")
        if module.startswith("drivers/infiniband/core/"):
            version = f"{int(version, 16) ^ 0xFF:#010x}"
            symbols[name] = [version, name, f"/build/ofed/{module}", *rest]
    name = "backport_dependency_symbol"
    symbols[name] = ["0x00000001", name, "compat/mlx_compat", "EXPORT_SYMBOL_GPL", ""]
    return symbols


def make_tree() -> None:
    include = next(KERNEL.glob("root/usr/src/*-common/include"))
    for folder in ("rdma", "uapi/rdma"):
        shutil.copytree(include / folder, TREE / "include" / folder)
    cm = (include / "rdma/rdma_cm.h").read_text()
    files = {
        "Module.symvers": "".join("\t".join(s) + "\n" for s in tree_symbols().values()),
        "configure.mk.kernel": f"KVERSION={RELEASE}\n",
        "compat/config.h": "#define HAVE_VM_FLAGS_SET 1\n",
        "include/linux/compat-2.6.h": COMPAT,
        "include/linux/kref.h": "#include_next <linux/kref.h>\n",
        "include/rdma/rdma_cm.h": NEEDS_COMPAT
        + cm.replace("rdma_set_min_rnr_timer", "rdma_absent"),
    }
    for name, text in files.items():
        (TREE / name).parent.mkdir(exist_ok=True)
        (TREE / name).write_text(text)
    (TREE.parents[1] / "default").symlink_to(TREE)


def imports(module: str) -> dict[str, str]:
    lines = run("modprobe", "--dump-modversions", INSTALLED / module).splitlines()
    return {line.split()[1]: line.split()[0] for line in lines}


def install(keep_as: str) -> str:
    """Returns the build's log."""
    done = attempt("dkms", "install", *DKMS_NAME)
    log = "".join(map(Path.read_text, Path("/var/lib/dkms").rglob("make.log")))
    assert done.returncode == 0, done.stdout + log
    assert run("dkms", "status").endswith(": installed\n")
    shutil.copy(INSTALLED / "zcoll_rdma.ko", KEPT / keep_as)
    return log


def test_only_the_second_module_is_built_against_the_tree() -> None:
    for folder in PRIVATE:
        run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", folder)
    KEPT.mkdir(parents=True, exist_ok=True)
    run(HERE / "provide-kernel", KERNEL)
    run("make", "install-dkms", "UDEVDIR=/usr/src/udev", "MODPROBEDIR=/usr/src/conf")
    make_tree()
    log = install("foreign.ko")
    assert f"against {TREE}" in log, log
    assert not re.search("(?i)warning|was not built", log), log

    tree, used = tree_symbols(), imports("zcoll_rdma.ko")
    assert {"rdma_connect", "ib_alloc_mr", "backport_dependency_symbol"} <= used.keys()
    assert all(used[name] == tree[name][0] for name in used.keys() & tree.keys())
    assert "rdma_set_min_rnr_timer" not in used
    assert "mlx_compat" in run("modinfo", "-Fdepends", INSTALLED / "zcoll_rdma.ko")
    assert not imports("zcoll.ko").keys() & tree.keys()


def test_the_first_is_installed_though_the_second_fails() -> None:
    run("dkms", "remove", *DKMS_NAME)
    broken = TREE.rename("/usr/src/broken")
    (broken / "include/rdma/rw.h").write_text("#error planted\n")
    Path("/etc/dkms/zcoll.conf").write_text(f'MAKE[0]+=" OFED_DIR={broken}"\n')
    log = install("placeholder.ko")
    assert "planted" in log and "zcoll_rdma.ko was not built" in log, log
    assert "misc_register" in imports("zcoll.ko")
    shutil.copy(INSTALLED / "zcoll.ko", KEPT)


def test_jobs_run_though_the_second_does_not_load() -> None:
    script = """
        rmmod zcoll
        insmod "$1/zcoll.ko"
        printf '#!/bin/sh\\n[ $3 = zcoll_rdma ] && insmod %s\\n' "$1/foreign.ko" \\
            >/run/modprobe
        chmod +x /run/modprobe
        job() { "$0" run -n 2 -- "$0" bench -b 256K -e 256K -n 1; }
        ZCOLL_PATHS=pin ZCOLL_STATS=1 job
        ZCOLL_PATHS=rdma job || echo refused
        "$0" info
        insmod "$1/placeholder.ko" || dmesg
    """
    vm = ["tools/vm/run", "--kernel", "6.1", "--nodes", 1, "--", "sh", "-ec", script]
    output = run(*vm, BUILD / "bin/zcoll", KEPT, env={"BUILD_DIR": BUILD})
    for pattern in (
        r"rank 1: .* pin=[1-9]",
        r"lists rdma, which cannot be used: .*zcoll_rdma\.ko",
        r"\nrdma +no .*zcoll_rdma\.ko.*\n.*modprobe zcoll_rdma",
        r"zcoll_rdma: disagrees about version of symbol",
        r"zcoll_rdma: not built for this kernel",
    ):
        assert re.search(pattern, output), (pattern, output[-3000:])


if os.geteuid():
    tap.skip_all("ofed", "only root can run DKMS")
if sys.argv[1:2] != ["--inside"]:
    os.execvp("unshare", ["unshare", "--mount", __file__, "--inside", *sys.argv[1:]])
tap.main(globals(), sys.argv[2:])
