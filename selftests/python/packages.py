#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The sdist, wheels and conda packages, built and run where there is no PyTorch."""

import functools
import os
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "harness"))

import harness  # noqa: E402
from harness import run  # noqa: E402

TOP = HERE.parent.parent
OLDEST, NEWEST, WITH_TORCH = "python3.10", "python3.14", "torch2.13"
SCRATCH = tempfile.TemporaryDirectory()
WORK = Path(SCRATCH.name)
OFFLINE = ["-q", "--no-index", "--no-cache-dir", "--no-build-isolation"]
ASK_FOR_THE_BACKEND = """
import torch.distributed as dist, zcoll
assert zcoll.init().allgather_object(7) == [7]
try:
    dist.init_process_group("zcoll", store=dist.HashStore(), rank=0, world_size=1)
except ImportError as error:
    print(error)
try:
    zcoll.empty
except ImportError as error:
    print(error)
"""

harness.WATCHDOG = 1200
os.environ.update(
    MAKEFLAGS="",
    PATH="/usr/lib/ccache:" + os.environ["PATH"],
    PIP_ROOT_USER_ACTION="ignore",
    PYTHONDONTWRITEBYTECODE="1",
)


def python(name):
    home = Path(os.environ["TOOLS_CACHE"]) / name
    if not (home / "ready").exists():
        raise harness.Skip(f"no {name}: 'make setup test-python' fetches it")
    return home / "env/bin/python"


def only(folder, pattern):
    (file,) = folder.glob(pattern)
    return file


@functools.cache
def dist():
    run("make", "-C", TOP, f"O={WORK}", f"PYTHON={python(NEWEST)}", "python-dist")
    return WORK / "dist"


def install(name, file):
    """With dependencies and no index, so that any dependency fails it."""
    run(python(name), "-m", "pip", "install", *OFFLINE, "-t", WORK / name, file)
    return {"PYTHONPATH": str(WORK / name)}


def test_the_sdist_has_sources_and_the_licence():
    with tarfile.open(only(dist(), "*.tar.gz")) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
        assert all(member.isfile() or member.isdir() for member in sdist)
    assert {"LICENSE", "PKG-INFO", "tree/lib/torch/src/module.cpp"} <= names
    assert not [name for name in names if name.endswith((".o", ".so", ".pyc"))]


def test_the_wheel_passes_the_suite_on_the_newest_python():
    run(
        python(NEWEST),
        HERE / "suite.py",
        env=install(NEWEST, only(dist(), "*-cp311-abi3-*.whl")),
    )


def test_the_sdist_passes_the_suite_on_the_oldest_python():
    run(
        python(OLDEST), HERE / "suite.py", env=install(OLDEST, only(dist(), "*.tar.gz"))
    )


def test_a_wheel_passes_the_suite_on_an_older_python_than_its_builder():
    pip = [python(WITH_TORCH), "-m", "pip", "wheel", *OFFLINE, "-w", WORK / "older"]
    run(*pip, only(dist(), "*.tar.gz"), env={"ZCOLL_WITH_TORCH": "no"})
    env = install("python3.11", only(WORK / "older", "*-abi3-*.whl"))
    run(python("python3.11"), HERE / "suite.py", env=env)


def test_pytorch_that_comes_later_is_told_what_to_do():
    env = install(WITH_TORCH, only(dist(), "*.whl"))
    out, _ = run(python(WITH_TORCH), "-c", ASK_FOR_THE_BACKEND, env=env)
    assert out.count("without its PyTorch backend") == out.count("pip install") == 2, (
        out
    )


def test_insisting_on_a_missing_pytorch():
    pip = [python(NEWEST), "-m", "pip", "wheel", *OFFLINE, "-w", WORK / "none"]
    sdist = only(dist(), "*.tar.gz")
    _, err = run(*pip, sdist, env={"ZCOLL_WITH_TORCH": "yes"}, status=1)
    assert "install PyTorch first" in err, err


def conda(torch):
    """rattler-build installs the package afresh, and runs the recipe's tests."""
    python("rattler-build")
    out = WORK / f"conda{torch}"
    make = ["make", "-C", TOP, f"O={out}", f"PYTHON={python(NEWEST)}"]
    log = "".join(run(*make, f"CONDA_TORCH={torch}", "conda"))
    assert "all tests passed" in log, log
    return only(out, "conda/linux-*/zcoll-*.conda").name


def test_the_conda_recipe():
    assert "torch" not in conda("")


def test_the_conda_recipe_with_pytorch():
    assert "_torch2.13_" in conda("2.13")


harness.main(globals())
