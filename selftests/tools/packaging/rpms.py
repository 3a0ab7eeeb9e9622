#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The RPMs, compiled by an old gcc against glibc 2.28 and Linux 4.18's headers.

One compilation serves both questions. TEST_GCC is 8, or 7 for SLES 15's compiler.
The packages are installed into an overlay of this system, in a private mount
namespace, where no module can be loaded. Each case builds on those before it.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from common import (
    CACHE,
    HERE,
    VERSION,
    check_example,
    guest_kernel,
    make_overlay,
    run,
    tap,
)

GCC = os.environ.get("TEST_GCC") or "8"
if not (CACHE / "old-libfabric/ready").exists():
    tap.skip_all("rpms", "the old compilers are not set up")
if len(sys.argv) == 1:
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        private = [] if os.geteuid() else ["unshare", "--mount"]
        argv = [*private, sys.argv[0], scratch]
        sys.exit(os.spawnvp(os.P_WAIT, argv[0], argv))

TMP = Path(sys.argv[1])
TOPDIR, FILES, ROOT = TMP / "rpm", TMP / "files", TMP / "overlay/root"
CC = CACHE / f"gcc{GCC}/env/bin/x86_64-conda-linux-gnu-gcc"
SYSROOT = CACHE / f"gcc{GCC}/env/x86_64-conda-linux-gnu/sysroot"
OLD = CACHE / "old-libraries/env"
MPI = CACHE / "mpich5/env"
LIBDIR, TOOL = FILES / "usr/lib64", FILES / "usr/bin/zcoll"

BUILD_ENV = {
    "CC": f"{shutil.which('ccache') or ''} {CC}".strip(),
    "CPPFLAGS": f"-isystem {OLD}/include -isystem {CACHE}/old-libfabric/env/include",
    "LIBNL_CFLAGS": f"-isystem {OLD}/include/libnl3",
    "PMIX_INCLUDE": "/usr/lib/x86_64-linux-gnu/pmix2/include",
    "WERROR": "yes",
}
# Debian's rpm knows of no installed package. -O0 would take longer than -O1.
FLAGS = ["--nodeps", "--noclean", "-D", "optflags -O1", "-D", "_lib lib64"]
FLAGS += ["-D", f"build_ldflags -L{OLD}/lib -Wl,--build-id,-rpath,{OLD}/lib"]
RHEL = ["-D", "rhel 9", "-D", "dist .el9"]
SLES = ["-D", "suse_version 1500", "-D", "dist .sles15"]
SLES += ["-D", "_defaultdocdir /usr/share/doc/packages"]

# For each package, some of its files.
CONTENTS = {
    "zcoll": ["/usr/bin/zcoll", "/usr/share/man/man1/zcoll.1"],
    "zcoll-libs": ["/usr/lib64/libzcoll.so.0"],
    "zcoll-devel": ["/usr/include/zcoll/zcoll.h", "/usr/lib64/pkgconfig/zcoll.pc"],
    "zcoll-mpi": [f"/usr/lib64/libzcoll-{name}.so" for name in ("openmpi", "mpich")],
    "zcoll-dkms": [f"/usr/src/zcoll-{VERSION}/dkms.conf"],
}

SUM = """
#include <mpi.h>

int main(void)
{
	int rank, size, sum;

	MPI_Init(0, 0);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Allreduce(&(int){ rank + 5 }, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	MPI_Finalize();
	return size != 2 || sum != 11;
}
"""


def package(name, dist="el9"):
    (path,) = TOPDIR.glob(f"RPMS/*/{name}-{VERSION}-1.{dist}.*.rpm")
    return path


def query(what, *names):
    return run("rpm", "--dbpath", TMP / "db", "-qp", what, package(*names)).splitlines()


def on_old_libc(*folders):
    path = ":".join(map(str, (SYSROOT / "lib64", LIBDIR, *folders, OLD / "lib")))
    return [SYSROOT / "lib64/ld-linux-x86-64.so.2", "--library-path", path]


def test_they_build_without_a_warning():
    assert run(CC, "-dumpversion").startswith(GCC)
    log = run("tools/packaging/build-rpm", TOPDIR, "-ba", *FLAGS, *RHEL, env=BUILD_ENV)
    assert not re.search(r"(?m)WITH_\w+=no|warning:", log), log[-6000:]
    assert (TOPDIR / f"SRPMS/zcoll-{VERSION}-1.el9.src.rpm").exists()


def test_contents_and_dependencies():
    assert len(list(TOPDIR.glob("RPMS/*/*.rpm"))) == len(CONTENTS)
    FILES.mkdir()
    for name, files in CONTENTS.items():
        assert set(files) <= set(query("--list", name)), name
        run("sh", "-c", 'rpm2archive - <"$0" | tar -xz', package(name), cwd=FILES)
        needs = " ".join(query("--requires", name))
        assert not re.search("hwloc|verbs|rdmacm|fabric|pmix|libnl|libmpi", needs), (
            needs
        )
        assert ("zcoll-libs" in needs) == (name not in ("zcoll-libs", "zcoll-dkms"))
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", needs))
    assert "libzcoll.so.0()(64bit)" in query("--provides", "zcoll-libs")
    assert "libc.so.6()(64bit)" in query("--requires", "zcoll-libs")
    assert "dkms" in query("--requires", "zcoll-dkms")
    assert package("zcoll-dkms").name.endswith(".noarch.rpm")


def test_a_job_is_validated_on_glibc_2_28():
    tool = [*on_old_libc(), TOOL]
    libc = re.search(r"libc.so.6 => (\S+)", run(*on_old_libc(), "--list", TOOL))[1]
    assert "version 2.28" in run(*on_old_libc(), libc)
    assert re.search(r"machine +\d+ socket", run(*tool, "info"))
    bench = [*tool, "run", "-n", 3, "--", *tool, "bench", "-n", 1, "-f", 61]
    for path in ("shm", "cma", "map"):
        memory = ["--memory", "zcoll" if path == "map" else "malloc"]
        env = {"ZCOLL_STATS": 1, "ZCOLL_PATHS": path}
        output = run(*bench, "--op", "all", "-e", "2M", *memory, env=env)
        assert re.search(rf"rank 1: calls=.* {path}=[1-9]", output), output
    # Each set of kernels has intrinsics of its own.
    for simd in ("auto", "avx2"):
        run(*bench, "-d", "all", "-o", "sum,max", "-e", "32K", env={"ZCOLL_SIMD": simd})


def test_an_mpi_program_uses_the_adapter_on_glibc_2_28():
    (TMP / "sum.c").write_text(SUM)
    link = [f"-L{MPI}/lib", "-lmpi", "-Wl,--allow-shlib-undefined"]
    run(CC, f"-I{MPI}/include", "sum.c", "-o", "sum", *link, cwd=TMP)
    program = ["env", "LD_PRELOAD=libzcoll-mpich.so", *on_old_libc(MPI / "lib")]
    env = {"ZCOLL_STATS": 1, "UCX_TLS": "sm,self", "MPIR_CVAR_CH4_NETMOD": "ucx"}
    launch = [MPI / "bin/mpiexec", "-launcher", "fork", "-iface", "lo", "-n", 2]
    output = run(*launch, *program, TMP / "sum", env=env)
    assert len(re.findall(r"mpi: taken=1 passed=0 allreduce=1", output)) == 2, output


def test_sles_has_its_own_names():
    again = ["-bb", "--noprep", "--without", "man", TOPDIR / "SPECS/zcoll.spec"]
    run("rpmbuild", "-D", f"_topdir {TOPDIR}", *FLAGS, *SLES, *again, env=BUILD_ENV)
    assert "/usr/lib64/libzcoll.so.0" in query("--list", "libzcoll0", "sles15")
    assert "/sbin/ldconfig" in " ".join(query("--scripts", "libzcoll0", "sles15"))
    assert "libzcoll0" in " ".join(query("--requires", "zcoll-devel", "sles15"))
    assert "kernel-default-devel" in query("--recommends", "zcoll-dkms", "sles15")
    files = query("--list", "zcoll", "sles15")
    assert "/usr/share/doc/packages/zcoll/README.md" in files
    assert not [name for name in files if "/man1/" in name]


def inside(*argv):
    return run("setpriv", "--bounding-set=-sys_module", "chroot", ROOT, *argv)


def rpm(*words):
    return inside("rpm", "--dbpath", "/run/rpm", "--nodeps", *words)


def test_install_reinstall_and_erase():
    if os.geteuid():
        raise tap.Skip("only root can overlay the system")
    run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", ROOT.parent)
    make_overlay(ROOT)
    # With a kernel's headers, DKMS builds the modules, which takes a minute.
    kernel = os.environ.get("TEST_KERNEL")
    if kernel:
        for folder in (HERE, guest_kernel(kernel)):
            run("mount", "--mkdir", "-o", "bind,ro", folder, f"{ROOT}{folder}")
        inside(HERE / "provide-kernel", guest_kernel(kernel))
    rpms = [f"/run/{name}.rpm" for name in CONTENTS]
    for name, path in zip(CONTENTS, rpms, strict=True):
        shutil.copy(package(name), f"{ROOT}{path}")
    # Debian's loader does not look in lib64, and its json-c is newer.
    for library in OLD.glob("lib/libjson-c.so.*"):
        shutil.copy(library, ROOT / "usr/lib64")
    (ROOT / "etc/ld.so.conf.d/lib64.conf").write_text("/usr/lib64\n")
    for words in (["--install"], ["--reinstall"])[: 1 if kernel else 2]:
        log = rpm(*words, *rpms)
        state = ", .*: installed" if kernel else ": added"
        assert re.fullmatch(rf"zcoll/{VERSION}{state}\n", inside("dkms", "status")), log
    inside("ldconfig")
    check_example(Path("/example"), "/usr/bin/zcoll", Path("/usr/lib64"), root=ROOT)
    rpm("--erase", *CONTENTS)
    assert not inside("dkms", "status")
    for folder in ("upper/usr", "root/usr/lib/modules", "root/var/lib/dkms"):
        assert not run(
            "find", ROOT.parent / folder, "-name", "*zcoll*", "!", "-type", "c"
        )


tap.main(globals())
