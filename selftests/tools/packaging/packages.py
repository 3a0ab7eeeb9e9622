#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""An ordinary user clones and builds; root installs the packages.

It installs into an overlay of this system, in a private mount namespace, where
no module can be loaded. Each case builds on those before it.
"""

import functools
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from common import (
    HERE,
    TOP,
    VERSION,
    check_example,
    check_in_guest,
    files_under,
    guest_kernel,
    make_overlay,
    run,
    tap,
)

if os.geteuid():
    print(
        "TAP version 13\n1..0 # SKIP only root can overlay the system and change user"
    )
    sys.exit(4)
if len(sys.argv) == 1:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        argv = ["unshare", "--mount", sys.argv[0], scratch]
        sys.exit(os.spawnvp(os.P_WAIT, argv[0], argv))

TMP = Path(sys.argv[1])
HOME, ROOT = TMP / "home", TMP / "root"
CLONE = HOME / "a clone"
DEBS = CLONE / "build/deb"
NAMES = re.findall(
    r"Package: (.*)", (TOP / "tools/packaging/debian/control").read_text()
)


def as_user(*argv, cwd=CLONE):
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
    return run(*user, "env", "-i", "PATH=/usr/bin:/bin", f"HOME={HOME}", *argv, cwd=cwd)


def inside(*argv):
    return run("setpriv", "--bounding-set=-sys_module", "chroot", ROOT, *argv)


def share(folder):
    """Show a folder inside the overlay, whichever file system it is on."""
    run("mount", "--mkdir", "-o", "bind,ro", folder, ROOT / folder.relative_to("/"))


def deb(name):
    (path,) = DEBS.glob(f"{name}_{VERSION}_*.deb")
    return path


def modules(kernel="6.1"):
    (release,) = guest_kernel(kernel).glob("root/lib/modules/*")
    return Path("/lib/modules", release.name)


def clone():
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", TMP)
    # The working tree, so that changes can be tested before they are committed.
    origin = HOME / "origin"
    for name in run("git", "ls-files", "-co", "--exclude-standard").splitlines():
        if (TOP / name).exists():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TOP / name, origin / name)
    run("chown", "-R", "nobody:nogroup", HOME)
    name, email = run("git", "log", "-1", "--format=%an%n%ae").splitlines()
    git = ["git", "-c", f"user.name={name}", "-c", f"user.email={email}"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        as_user(*git, *words, cwd=origin)
    as_user("git", "clone", origin.as_uri(), CLONE, cwd=HOME)


def test_make_deb_leaves_the_checkout_clean():
    clone()
    # Full debugging information would take a third longer, for the same code.
    as_user("DEB_CFLAGS_APPEND=-g1", "make", "deb")
    assert as_user("git", "status", "--porcelain", "--ignored") == "!! build/\n"
    author = run("git", "log", "-1", "--format=%an <%ae>")
    for name in NAMES:
        assert run("dpkg-deb", "--field", deb(name), "Maintainer") == author


def test_make_install_from_the_clone():
    # make deb has just compiled this clone, and there is no time to do it twice.
    as_user("cp", "-a", *DEBS.glob("zcoll-*/build/obj"), "build")
    as_user("make", "install", f"PREFIX={HOME}/local")
    as_user("rm", "-r", "build/bin", "build/lib")
    check_example(TMP / "example", HOME / "local/bin/zcoll", HOME / "local/lib")
    as_user("make", "uninstall", f"PREFIX={HOME}/local")
    assert not files_under(HOME / "local")


def test_lintian_finds_nothing():
    show = ["--display-info", "--fail-on", "error,warning"]
    report = as_user("lintian", *show, *DEBS.glob("*.changes"))
    assert not re.search("hardening|libzcoll0: no-symbols|unused-override", report), (
        report
    )


def older_module_package():
    """This package's scripts, at version 0.0.1, round a module that builds quickly."""
    tree = TMP / "older"
    run("dpkg-deb", "--raw-extract", deb("zcoll-dkms"), tree)
    source = (tree / f"usr/src/zcoll-{VERSION}").rename(tree / "usr/src/zcoll-0.0.1")
    (tree / "DEBIAN/md5sums").unlink()
    for path in [*tree.glob("DEBIAN/*"), source / "dkms.conf"]:
        path.write_text(path.read_text().replace(VERSION, "0.0.1"))
    (source / "kmod/Kbuild").write_text("obj-m := zcoll.o\n")
    (source / "kmod/rdma/Kbuild").write_text("obj-m := zcoll_rdma.o\n")
    for name in ("kmod/zcoll.c", "kmod/rdma/zcoll_rdma.c"):
        (source / name).write_text(
            '#include <linux/module.h>\nMODULE_LICENSE("GPL");\n'
        )
    run("dpkg-deb", "--build", tree, ROOT / "older.deb")
    return "/older.deb"


def test_install_and_upgrade():
    make_overlay(ROOT)
    for folder in (DEBS, HERE, guest_kernel()):
        share(folder)
    # Indexing all of the system's man pages would take long.
    (ROOT / "var/lib/man-db/auto-update").unlink(missing_ok=True)
    inside(HERE / "provide-kernel", guest_kernel())
    inside("dpkg", "--install", older_module_package())
    assert re.fullmatch(r"zcoll/0\.0\.1, .*: installed\n", inside("dkms", "status"))
    inside("dpkg", "--install", *map(deb, NAMES))
    status = inside("dkms", "status")
    assert re.fullmatch(rf"zcoll/{VERSION}, .*: installed\n", status), status
    assert not (ROOT / "usr/src/zcoll-0.0.1").exists()
    facts = inside("modinfo", "-k", modules().name, "zcoll")
    assert re.search(r"(?m)^depends: *$", facts) and "signer:" in facts, facts
    facts = inside("modinfo", "-k", modules().name, "zcoll_rdma")
    assert re.search(r"depends: .*rdma_cm", facts) and "signer:" in facts, facts


def test_example_builds_against_the_packages():
    assert "PATH" not in inside("readelf", "-d", "/usr/bin/zcoll")
    check_example(Path("/example"), "/usr/bin/zcoll", root=ROOT)
    for family in ("openmpi", "mpich"):
        preload = ["env", f"LD_PRELOAD=libzcoll-{family}.so"]
        assert "libzcoll.so.0" in inside(*preload, "cat", "/proc/self/maps")
    assert "zcoll_allreduce(" in inside("man", "zcoll_allreduce")


def check_job(kernel):
    folder = modules(kernel)
    built = TMP / "built" / folder.name
    shutil.copytree(ROOT / "usr" / folder.relative_to("/"), built, symlinks=True)
    check_in_guest(DEBS, "--built", built, kernel=kernel)


def test_user_runs_a_job_through_the_module():
    check_job("6.1")


def change_kernel(kernel):
    """As the hook of a kernel's package does."""
    share(guest_kernel(kernel))
    inside(HERE / "provide-kernel", guest_kernel(kernel))
    inside("/etc/kernel/postinst.d/dkms", modules(kernel).name)
    check_job(kernel)


for other in os.environ.get("TEST_OTHER_KERNELS", "").split():
    globals()[f"test_dkms_follows_to_{other}"] = functools.partial(change_kernel, other)


def test_purge_leaves_nothing():
    assert "installed" in inside("dkms", "status")
    inside("dpkg", "--purge", *NAMES)
    assert not inside("dkms", "status")
    for folder in (
        "upper/usr",
        "upper/etc",
        "root/usr/lib/modules",
        "root/var/lib/dkms",
    ):
        assert not run("find", TMP / folder, "-name", "*zcoll*", "!", "-type", "c")


tap.main(globals())
