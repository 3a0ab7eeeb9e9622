# SPDX-License-Identifier: MIT
"""Build the extension, and its own copy of the library, with the tree's Makefile.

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
from setuptools.command.build_ext import build_ext

TOP = Path(__file__).resolve().parent.parent.parent
OLDEST_TORCH = (2, 13)
PROBE = """
import json, torch
from torch.utils import cpp_extension
print(json.dumps({
    "version": torch.__version__,
    "distributed": torch.distributed.is_available(),
    "includes": cpp_extension.include_paths(),
    "libraries": cpp_extension.library_paths(),
}))
"""


def library_version() -> str:
    header = TOP / "include/zcoll/zcoll.h"
    if not header.exists():
        sys.exit("zcoll: lib/torch builds only inside the whole source tree")
    return ".".join(re.findall(r"#define ZCOLL_VERSION_\w+ (\d+)", header.read_text()))


def find_torch() -> Any:
    """pip isolates a build by two variables. Without them, Python is the user's."""
    given = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    hidden = ("PYTHONPATH", "PYTHONNOUSERSITE")
    for env in given, {k: v for k, v in given.items() if k not in hidden}:
        probe = subprocess.run(
            [sys.executable, "-c", PROBE],
            env=env,
            capture_output=True,
            text=True,
            check=False,
        )
        if probe.returncode == 0:
            return json.loads(probe.stdout.splitlines()[-1])
    sys.exit(
        f"{probe.stderr}zcoll: install PyTorch first, since the backend is compiled "
        "for it. If it is installed, pass --no-build-isolation."
    )


class Make(build_ext):  # type: ignore[misc]
    def build_extension(self, ext: Extension) -> None:
        torch = find_torch()
        release = tuple(map(int, re.findall(r"\d+", torch["version"])[:2]))
        if release < OLDEST_TORCH or not torch["distributed"]:
            sys.exit(
                "zcoll: needs PyTorch 2.13 or later, with torch.distributed; "
                f"this is {torch['version']}"
            )
        if not shutil.which("make"):
            sys.exit("zcoll: the build needs GNU make, gcc and g++")
        includes = [*torch["includes"], sysconfig.get_path("include")]
        # -isystem /usr/include would break the C++ library's #include_next.
        cxxflags = [f"-isystem{path}" for path in includes if path != "/usr/include"]
        ldlibs = [f"-L{path}" for path in torch["libraries"]]
        ldlibs += ["-lc10", "-ltorch_cpu", "-ltorch_python"]
        out = Path(self.build_temp).resolve()
        out.mkdir(parents=True, exist_ok=True)
        command = [
            "make",
            f"-j{len(os.sched_getaffinity(0))}",
            f"O={out}",
            f"TORCH_OUT={out}",
            "WARNINGS=-Wall",
            "TORCH_CXXFLAGS=" + shlex.join(cxxflags).replace("$", "$$"),
            "TORCH_LDLIBS=" + shlex.join(ldlibs).replace("$", "$$"),
            *shlex.split(os.environ.get("ZCOLL_MAKE_ARGS", "")),
            f"{out}/_C.so",
        ]
        env = {"CFLAGS": "-O2"} | os.environ | {"MAKEFLAGS": ""}
        subprocess.run(command, cwd=TOP, env=env, check=True)
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(out / "_C.so", target)
        target.with_name("_built_for.txt").write_text(torch["version"])


# Nothing is left in the tree, where a build for another torch would find it.
with tempfile.TemporaryDirectory(prefix="zcoll-") as scratch:
    setup(
        version=library_version(),
        ext_modules=[Extension("zcoll._C", [])],
        cmdclass={"build_ext": Make},
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
