# SPDX-License-Identifier: MIT
"""Build the extensions, and their copy of the library, with the tree's Makefile.

ZCOLL_WITH_TORCH is yes, no, or auto: build the backend if PyTorch is installed.
ZCOLL_MAKE_ARGS adds to make's arguments.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist is this folder's Python, with what make needs of the tree in tree/.
TOP = HERE / "tree" if (HERE / "tree").exists() else HERE.parent.parent
SDIST_HERE = ("LICENSE", "*.md", "*.py", "*.toml", "zcoll/*.py*", "zcoll/py.typed")
SDIST_TREE = (
    "Makefile",
    "include/**/*.h",
    "lib/**/*.[ch]",
    "lib/**/*.[ch]pp",
    "lib/**/*.map",
    "lib/**/*.mk",
    "tools/packaging/build.mk",
)
# The limited API has had buffers since 3.11, and is not for free-threaded builds.
ABI3 = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
OLDEST_TORCH = (2, 13)
PROBE = """
import importlib.util, json, sys
if not getattr(importlib.util.find_spec("torch"), "origin", None):
    sys.exit(print("null"))
import torch
from torch.utils import cpp_extension
print(json.dumps({
    "version": torch.__version__,
    "distributed": torch.distributed.is_available(),
    "includes": cpp_extension.include_paths(),
    "libraries": cpp_extension.library_paths(),
}))
"""
WITHOUT = "ZCOLL_WITH_TORCH=no leaves the backend out."


def library_version() -> str:
    header = TOP / "include/zcoll/zcoll.h"
    if not header.exists():
        sys.exit("zcoll: build lib/torch inside the whole source tree, or the sdist")
    return ".".join(re.findall(r"#define ZCOLL_VERSION_\w+ (\d+)", header.read_text()))


def find_torch() -> Any:
    """pip isolates a build by two variables. Without them, Python is the user's."""
    given = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    errors = ""
    for env in given, {k: v for k, v in given.items() if k not in hidden}:
        probe = subprocess.run(
            [sys.executable, "-c", PROBE],
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        if probe.returncode:
            errors = probe.stderr or f"status {probe.returncode}\n"
        elif torch := json.loads(probe.stdout.splitlines()[-1]):
            return torch
    if errors:
        sys.exit(f"{errors}zcoll: PyTorch is installed, but does not load. {WITHOUT}")
    return None


def choose_torch() -> Any:
    """What to build the backend for, or None."""
    wish = os.environ.get("ZCOLL_WITH_TORCH") or "auto"
    if wish not in ("auto", "yes", "no"):
        sys.exit(f"zcoll: ZCOLL_WITH_TORCH is {wish!r}, not yes, no or auto")
    if wish == "no":
        return None
    if torch := find_torch():
        release = tuple(map(int, re.findall(r"\d+", torch["version"])[:2]))
        if release >= OLDEST_TORCH and torch["distributed"]:
            return torch
        sys.exit(
            "zcoll: the backend needs PyTorch 2.13 or later, with torch.distributed; "
            f"this is {torch['version']}. {WITHOUT}"
        )
    if wish == "yes":
        sys.exit(
            "zcoll: install PyTorch first, since the backend is compiled for it. "
            "If it is installed, pass --no-build-isolation."
        )
    return None


def assignment(name: str, words: list[str]) -> str:
    return f"{name}=" + shlex.join(words).replace("$", "$$")


def include_flags(*paths: str) -> list[str]:
    # -isystem /usr/include would break the C++ library's #include_next.
    every = [*paths, sysconfig.get_path("include")]
    return [f"-isystem{path}" for path in every if path != "/usr/include"]


class Make(build_ext):  # type: ignore[misc]
    def build_extension(self, ext: Extension) -> None:
        torch = choose_torch()
        if not shutil.which("make"):
            sys.exit("zcoll: the build needs GNU make and gcc, and for PyTorch g++")
        if not Path(sysconfig.get_path("include"), "Python.h").exists():
            sys.exit("zcoll: the build needs Python's headers, as in python3-dev")
        out = Path(self.build_temp).resolve()
        out.mkdir(parents=True, exist_ok=True)
        core = Path(self.get_ext_fullpath(ext.name))
        results = {"_core.so": core.name, "libzcoll-python.so": "libzcoll-python.so"}
        limit = ["-DPy_LIMITED_API=0x030b0000"] if ABI3 else []
        flags = [assignment("CORE_CPPFLAGS", include_flags() + limit)]
        if torch:
            ldlibs = [f"-L{path}" for path in torch["libraries"]]
            ldlibs += ["-lc10", "-ltorch_cpu", "-ltorch_python"]
            flags += [
                assignment("TORCH_CXXFLAGS", include_flags(*torch["includes"])),
                assignment("TORCH_LDLIBS", ldlibs),
            ]
            # It takes longest, and so starts first.
            results = {"_C.so": "_C" + sysconfig.get_config_var("EXT_SUFFIX")} | results
        command = [
            "make",
            f"-j{len(os.sched_getaffinity(0))}",
            f"O={out}",
            f"TORCH_OUT={out}",
            "WARNINGS=-Wall",
            *flags,
            *shlex.split(os.environ.get("ZCOLL_MAKE_ARGS", "")),
            *(str(out / name) for name in results),
        ]
        env = {"CFLAGS": "-O2"} | os.environ | {"MAKEFLAGS": ""}
        subprocess.run(command, cwd=TOP, env=env, check=True)
        core.parent.mkdir(parents=True, exist_ok=True)
        for made, name in results.items():
            shutil.copy(out / made, core.with_name(name))
        if torch:
            core.with_name("_built_for.txt").write_text(torch["version"])
        self.distribution.has_backend = bool(torch)


class Wheel(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        """Only the backend ties a wheel to one version of Python."""
        python, abi, platform = super().get_tag()
        if ABI3 and not getattr(self.distribution, "has_backend", True):
            return "cp311", "abi3", platform
        return python, abi, platform


class Sdist(sdist):  # type: ignore[misc]
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, ["setup.py"])
        for root, patterns, folder in (HERE, SDIST_HERE, ""), (TOP, SDIST_TREE, "tree"):
            for file in [file for pattern in patterns for file in root.glob(pattern)]:
                name = file.relative_to(root)
                if name.parts[:2] == ("lib", "mpi") and name.suffix != ".mk":
                    continue
                copy = Path(base_dir, folder, name)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)  # it may be a hard link
                shutil.copyfile(file, copy)


# Nothing is left in the tree, where a build for another torch would find it.
with tempfile.TemporaryDirectory(prefix="zcoll-") as scratch:
    setup(
        version=library_version(),
        ext_modules=[Extension("zcoll._core", [], py_limited_api=ABI3)],
        cmdclass={"build_ext": Make, "bdist_wheel": Wheel, "sdist": Sdist},
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
