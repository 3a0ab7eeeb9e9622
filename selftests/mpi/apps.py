#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Real programs from Debian, with and without the adapter; and one large test."""

import math
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from hosts import MPIS, cases, for_each, harness, mpirun, notices

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools/bench"))

from codes import CODES, SETTINGS, share_taken  # noqa: E402

harness.WATCHDOG = 300
RANKS = 4
# The first two ranks get one host name and the others another, as the adapter sees it.
TWO_NODES = [
    *["unshare", "--uts", "sh", "-c"],
    'hostname node$((OMPI_COMM_WORLD_RANK / 2)) && exec "$@"',
    "sh",
]


def run(code, *wrapper, **env):
    """Return its answer, and its standard error."""
    env |= SETTINGS | {"ZCOLL_STATS": "0", "ZCOLL_MPI_SUMMARY": "1"}
    with tempfile.TemporaryDirectory() as name:
        code.write_files(Path(name), RANKS)
        for command in code.set_up:
            harness.run(*command, cwd=name)
        argv = ["-n", RANKS, *wrapper, *code.command]
        out, err = mpirun("openmpi", *argv, env=env, cwd=name)
        return code.answer(Path(name), out), err


def check(code):
    harness.need(code.command[0])
    due, err = run(code, LD_PRELOAD="")
    assert due and "zcoll" not in err, err
    for wrapper, verifies in ([], "0"), ([], "1"), (TWO_NODES, "0"):
        answer, err = run(code, *wrapper, ZCOLL_MPI_VERIFY=verifies)
        for theirs, ours in zip(due, answer, strict=True):
            assert math.isclose(theirs, ours, rel_tol=code.tolerance), (due, answer)
        taken, all_calls = share_taken(err)
        print(f"# {taken} of {all_calls} taken", *re.findall(r"\S+\.[a-z]+=\d+", err))
        # Among one rank of each node, zcoll has nothing to add.
        all_calls -= sum(map(int, re.findall(r"\.network=(\d+)", err)))
        assert taken >= 0.99 * all_calls > 100, err
        assert ("wrong=0" in err) == (verifies == "1"), err
        others = [line for line in notices(err) if not line.startswith("job of")]
        assert all("may round differently" in line for line in others), err


for title, each in CODES.items():
    globals()["test_" + re.sub(r"\W+", "_", title.lower())] = partial(check, each)


@for_each(globals(), MPIS[:2])
def huge_element(mpi):
    cases(mpi, 2, "huge")


harness.main(globals())
