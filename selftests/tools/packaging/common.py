# SPDX-License-Identifier: MIT
"""What the tests of installing share."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

TOP = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ["BUILD_DIR"])
HERE = TOP / "selftests/tools/packaging"
CACHE = Path(os.environ.get("TOOLS_CACHE") or Path.home() / ".cache/zcoll")

sys.path.append(str(TOP / "selftests/harness"))
import tap  # noqa: E402, F401

# Nothing of the calling make, or of the user, may choose folders or paths.
ENV = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C.UTF-8"}
ENV |= {
    name: os.environ[name] for name in ("HOME", "TOOLS_CACHE") if name in os.environ
}


def attempt(*argv, env=None, cwd=TOP):
    return subprocess.run(
        [str(word) for word in argv],
        env=ENV | {name: str(value) for name, value in (env or {}).items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def run(*argv, **options):
    """The output of a command that must succeed."""
    done = attempt(*argv, **options)
    assert done.returncode == 0, f"{shlex.join(done.args)}:\n{done.stdout[-6000:]}"
    return done.stdout


VERSION = run(TOP / "tools/packaging/version").strip()

CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.19)
project(example C)
foreach(wrong 999 0.0.1...<{VERSION} "0.0.1;EXACT")
  find_package(zcoll ${{wrong}} QUIET)
  if(zcoll_FOUND)
    message(FATAL_ERROR "took zcoll ${{zcoll_VERSION}} for ${{wrong}}")
  endif()
endforeach()
find_package(zcoll 0.0.1 REQUIRED)
find_package(zcoll {VERSION} EXACT REQUIRED)
add_executable(cmake-shared example.c)
target_link_libraries(cmake-shared zcoll::zcoll)
add_executable(cmake-static example.c)
target_link_libraries(cmake-static zcoll::zcoll_static)
"""

# pkg-config escapes spaces for a shell, as in a makefile's recipe.
COMPILE = """
cd "$1"
eval "cc example.c -o pc-shared $(pkg-config --cflags --libs zcoll)"
eval "cc example.c -o pc-static -Wl,-Bstatic \
    $(pkg-config --static --cflags --libs zcoll) -Wl,-Bdynamic"
cmake -S . -B .
cmake --build .
"""


def check_example(folder, tool, libdir=None, root=None):
    """Build the README's example in every way, and run it.

    Without libdir, everything must be found in the system's own folders.
    """
    enter = ["chroot", root] if root else []
    outside = root / folder.relative_to("/") if root else folder
    outside.mkdir()
    source = re.search(r"(?s)```c\n(.*?)```", (TOP / "README.md").read_text())[1]
    (outside / "example.c").write_text(source)
    (outside / "CMakeLists.txt").write_text(CMAKE_LISTS)
    env = {"PKG_CONFIG_PATH": libdir / "pkgconfig"} if libdir else {}
    env |= {"CMAKE_PREFIX_PATH": libdir / "cmake"} if libdir else {}
    run(*enter, "sh", "-ec", COMPILE, "sh", folder, env=env)
    version = run(*enter, "pkg-config", "--modversion", "zcoll", env=env)
    assert f"zcoll {version}" == run(*enter, tool, "--version")
    for name in ("pc-shared", "pc-static", "cmake-shared", "cmake-static"):
        needs = run("readelf", "-d", outside / name)
        assert ("libzcoll.so" in needs) == name.endswith("shared"), needs
        find = [f"LD_LIBRARY_PATH={libdir}"] if libdir and name == "pc-shared" else []
        output = run(*enter, tool, "run", "-n", 2, "--", "env", *find, folder / name)
        sums = [f"rank {rank}: the sum is 3" for rank in (0, 1)]
        assert sorted(output.splitlines()) == sums, output


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


def make_overlay(root):
    """Mount this system at root. Changes go to "upper", beside it."""
    upper, work = root.with_name("upper"), root.with_name("work")
    for folder in (root, upper, work):
        folder.mkdir()
    layers = f"lowerdir=/,upperdir={upper},workdir={work}"
    run("mount", "-t", "overlay", "-o", layers, "overlay", root)
    run("mount", "-t", "proc", "proc", root / "proc")
    run("mount", "--rbind", "/dev", root / "dev")
    for folder in ("boot", "run", "usr/lib/modules", "usr/local", "var/lib/dkms"):
        run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", root / folder)


def guest_kernel(name="6.1"):
    return Path(run("tools/vm/prepare", "--check", name).strip())


def check_in_guest(*arguments, kernel="6.1"):
    vm = ["tools/vm/run", "--kernel", kernel, "--timeout", 0, "--"]
    run(*vm, HERE / "in-guest", *arguments, env={"BUILD_DIR": BUILD})
