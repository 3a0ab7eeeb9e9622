#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The ways to install the package, on the PyTorch that "make test" leaves out."""

import functools
import os
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[0] / "harness"))

import harness  # noqa: E402
from harness import run  # noqa: E402

TOP = HERE.parent.parent
OLD, NEW = "2.13", "2.14"
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
OFFLINE = ["-q", "--no-deps", "--no-index", "--no-cache-dir"]
SUM = """
import torch, torch.distributed as dist
dist.init_process_group("zcoll", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(total := torch.tensor(7), dist._make_nccl_premul_sum(2.0))
import zcoll
print(total.item(), zcoll.stats()["calls"], zcoll.__file__)
"""
MISMATCH = """
def init():
    import torch.distributed as dist
    dist.init_process_group("zcoll", store=dist.HashStore(), rank=0, world_size=1)
for attempt in [lambda: __import__("zcoll"), init] * 2:
    try:
        attempt()
    except ImportError as error:
        print(error)
"""
# An isolated build installs setuptools, so this makes a wheel of the one at hand.
PACK_SETUPTOOLS = """
import pathlib, setuptools, sys, zipfile
site, version = pathlib.Path(setuptools.__file__).parent.parent, setuptools.__version__
info = f"setuptools-{version}.dist-info"
name = f"{sys.argv[1]}/setuptools-{version}-py3-none-any.whl"
with zipfile.ZipFile(name, "w") as wheel:
    for part in "setuptools", "_distutils_hack":
        for file in (site / part).rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                wheel.write(file, file.relative_to(site))
    points = next(site.glob("setuptools-*/entry_points.txt"))
    wheel.write(points, f"{info}/entry_points.txt")
    metadata = f"Metadata-Version: 2.1\\nName: setuptools\\nVersion: {version}\\n"
    wheel.writestr(f"{info}/METADATA", metadata)
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
    wheel.writestr(f"{info}/RECORD", "")
"""

harness.WATCHDOG = 900
os.environ.update(
    CXXFLAGS="-Wextra -Wshadow -Werror",
    PATH="/usr/lib/ccache:" + os.environ["PATH"],
    PIP_ROOT_USER_ACTION="ignore",
    PYTHONDONTWRITEBYTECODE="1",
)


def python(version):
    home = Path(os.environ["TOOLS_CACHE"]) / f"torch{version}"
    if not (home / "ready").exists():
        raise harness.Skip(f"no PyTorch {version}: 'make setup test-torch' fetches it")
    return home / "env/bin/python"


@functools.cache
def repository():
    """Of the tree as it is now, committed or not."""
    copy = WORK / "repository"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in run(*listing, cwd=TOP)[0].split("\0"):
        if (TOP / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TOP / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for command in ["init"], ["add", "."], ["commit", "-m", "Copy"]:
        run(*git, *command)
    return copy


def install(name, *arguments):
    run(python(NEW), "-m", "pip", "install", *OFFLINE, "-t", WORK / name, *arguments)
    return {"PYTHONPATH": str(WORK / name)}


@functools.cache
def from_wheel():
    """It is built from the sdist."""
    make = ["make", "-C", repository(), f"O={WORK}", f"PYTHON={python(NEW)}"]
    run(*make, "python-dist", env={"MAKEFLAGS": ""})
    return install("wheel", *(WORK / "dist").glob("zcoll-*.whl"))


def check_sum(env):
    out, _ = run(python(NEW), "-c", SUM, env=env, cwd=WORK)
    assert out == f"14 1 {env['PYTHONPATH']}/zcoll/__init__.py\n", out


def test_a_wheel_passes_the_suite():
    run(python(NEW), HERE / "suite.py", env=from_wheel())


def test_a_build_leaves_the_tree_clean():
    from_wheel()
    assert not run("git", "-C", repository(), "status", "--short", "--ignored")[0]


def test_a_wheel_under_another_torch_names_both():
    lines = run(python(OLD), "-c", MISMATCH, env=from_wheel())[0].splitlines()
    assert len(lines) == 4, lines
    for line in lines:
        assert f"built for PyTorch {NEW}" in line and f"is PyTorch {OLD}" in line, line


def test_importing_zcoll_first_loads_no_torch_and_still_registers():
    script = "import sys, zcoll; print('torch' in sys.modules)" + SUM
    for autoload, loaded in ("1", False), ("0", True):
        env = from_wheel() | {"TORCH_DEVICE_BACKEND_AUTOLOAD": autoload}
        out, _ = run(python(NEW), "-c", script, env=env, cwd=WORK)
        assert out.startswith(f"{loaded}\n14 1 "), out


def test_a_git_url():
    url = f"git+file://{repository()}#subdirectory=lib/torch"
    check_sum(install("git", "--no-build-isolation", url))


def test_an_isolated_build_is_for_the_installed_torch():
    (index := WORK / "index").mkdir()
    run(python(NEW), "-c", PACK_SETUPTOOLS, index)
    check_sum(install("isolated", "--find-links", index, repository() / "lib/torch"))


harness.main(globals())
