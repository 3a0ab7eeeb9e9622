#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The installed module file, under Environment Modules and under Lmod."""

import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

from common import BUILD, CACHE, TOP, VERSION, attempt, run, tap

SCRATCH = tempfile.TemporaryDirectory()
TMP = Path(SCRATCH.name).resolve()
SYSTEMS = {
    "modules": Path("/usr/share/modules/init/bash"),
    "lmod": CACHE / "lmod/env/lmod/lmod/init/bash",
}

USE = r"""
module load zcoll || exit
command -v zcoll
cd "$HOME"
cc example.c -lzcoll -o example
zcoll run -n 2 -- ./example | sort
pkg-config --modversion zcoll
LD_PRELOAD=libzcoll-openmpi.so grep -om1 '/.*libzcoll-openmpi.so' /proc/self/maps
echo "$MANPATH" | cut -d: -f1
module unload zcoll
env | grep -v '^_*\(MODULE\|LMOD\|Module\)' | grep -c moved
"""


@functools.cache
def prefix():
    """Installed in one place, and then moved."""
    make = ["make", "-s", f"O={os.path.relpath(BUILD, TOP)}", "PANDOC=no-pandoc"]
    run(*make, "install", f"PREFIX={TMP}/first", f"LIBDIR={TMP}/first/lib64")
    source = re.search(r"(?s)```c\n(.*?)```", (TOP / "README.md").read_text())[1]
    (TMP / "example.c").write_text(source)
    return (TMP / "first").rename(TMP / "moved")


def in_shell(system, folder, script):
    if system == "lmod" and not (CACHE / "lmod/ready").exists():
        raise tap.Skip("Lmod is not set up")
    start = f'. "$0"; module use "$1"; {script}'
    return attempt("bash", "-c", start, SYSTEMS[system], folder, env={"HOME": TMP})


def elsewhere(system, put):
    folder = TMP / f"{system}-{put.__name__}"
    (folder / "zcoll").mkdir(parents=True)
    put(prefix() / "share/modulefiles/zcoll" / VERSION, folder / "zcoll" / VERSION)
    return folder


def loads_and_unloads(system):
    for folder in (prefix() / "share/modulefiles", elsewhere(system, os.symlink)):
        output = in_shell(system, folder, USE).stdout
        assert output.splitlines() == [
            f"{prefix()}/bin/zcoll",
            "rank 0: the sum is 3",
            "rank 1: the sum is 3",
            VERSION,
            f"{prefix()}/lib64/libzcoll-openmpi.so",
            f"{prefix()}/share/man",
            "0",
        ], output


def refuses_a_copy(system):
    done = in_shell(system, elsewhere(system, shutil.copy), "module load zcoll")
    assert done.returncode and "do not copy it" in " ".join(done.stdout.split()), done


for name in SYSTEMS:
    for case in (loads_and_unloads, refuses_a_copy):
        globals()[f"test_{name}_{case.__name__}"] = functools.partial(case, name)

tap.main(globals())
