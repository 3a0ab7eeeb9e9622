#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll mpirun finds the family, and every rank gets its adapter."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "mpi"))

from hosts import (
    MORE_MPIS,
    adapter,
    check_counts,
    counted,
    for_each,
    harness,
    launcher,
    program,
)

COMMAND = [harness.ZCOLL, "mpirun"]


@for_each(globals(), MORE_MPIS)
def two_programs(mpi):
    words = [str(word) for word in launcher(mpi)]
    first = next(i for i, word in enumerate(words) if "mpi" in Path(word).name[:3])
    argv = ["-n", 1, program("cases", mpi), "sum"]
    given = ["--with", *words[first:], *argv, ":", *argv]
    check_counts(2, *harness.run(*words[:first], *COMMAND, *given))


@for_each(globals(), MORE_MPIS[:2])
def launcher_follows_the_program_and_preloads_add_up(mpi):
    tool = f"{program('tool', mpi)}.so"
    own = ["-x", f"LD_PRELOAD={tool}"]
    if mpi == "mpich":
        own = ["-genv", "LD_PRELOAD", tool]
    argv = [*launcher(mpi)[1:], "-n", 2, program("cases", mpi), "others"]
    for options, env in (own, {}), ([], {"LD_PRELOAD": tool}):
        out, err = harness.run(*COMMAND, *options, *argv, env=env)
        check_counts(2, out, err)
        assert err.count("the other tool") == 2, err


def test_script_follows_the_launcher():
    path = f"{Path(launcher('mpich5')[0]).parent}:{os.environ['PATH']}"
    argv = ["-n", 2, "sh", "-c", f"{program('cases', 'mpich5')} sum"]
    _, err = harness.run(*COMMAND, *argv, env={"PATH": path})
    assert counted(err) == {0: {"allreduce": 1}, 1: {"allreduce": 1}}, err


def test_other_launcher():
    argv = ["--dry-run", "--with=nice", "--family", "MPICH", "a b", "\033"]
    out, _ = harness.run(*COMMAND, *argv)
    due = ["env", f"LD_PRELOAD={adapter('mpich')}", "nice", "a b", "\\x1b"]
    assert out.splitlines() == due, out
    harness.run(*COMMAND, "--with", "nice", "--family=mpich", "false", status=1)


def test_mistakes():
    for argv, status, words in (
        ([], 2, "no program"),
        (["--with"], 2, "needs a value"),
        (["--family", "lam", "true"], 2, "'lam' is not"),
        (["--with", "no-such-launcher", "true"], 1, "'no-such-launcher'"),
    ):
        assert words in harness.run(*COMMAND, *argv, status=status)[1]
    assert "--family" in harness.run(*COMMAND, "--help")[0]


harness.main(globals())
