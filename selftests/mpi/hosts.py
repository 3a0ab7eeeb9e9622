# SPDX-License-Identifier: MIT
"""Starts jobs under each MPI with the adapter preloaded, and reads its statistics."""

import os
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[0] / "harness"))

import harness  # noqa: E402

MPIS = ["openmpi", "mpich", "openmpi5", "mpich5"]
# "abi" is MPICH 5 by the standard ABI.
MORE_MPIS = [*MPIS, "abi", "intelmpi", "mvapich"]
OPEN_MPI = [
    *["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    *["--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1"],
    # Its ranks choose different algorithms, and hang, when their datatypes differ.
    *["--mca", "coll", "^tuned"],
]

del os.environ["ZCOLL_TIMEOUT"]
os.environ["ZCOLL_STATS"] = "1"
os.environ.update(harness.BESIDE_MPI)


def adapter(mpi):
    family = "openmpi" if "openmpi" in mpi else "mpi-abi" if mpi == "abi" else "mpich"
    return str(harness.BUILD / f"lib/libzcoll-{family}.so")


def launcher(mpi, btl=None):
    mpirun = harness.mpirun_of("mpich5" if mpi == "abi" else mpi)
    if mpi == "intelmpi":
        intel = [f"I_MPI_ROOT={mpirun.parents[1]}", "I_MPI_FABRICS=shm", "I_MPI_PIN=0"]
        intel += [
            "I_MPI_THREAD_YIELD=2",
            "I_MPI_SPIN_COUNT=1",
            "TEST_BFLOAT16=4c000247",
        ]
        local = ["-bootstrap", "fork", "-localhost", "127.0.0.1"]
        return ["env", *intel, mpirun.with_name("mpiexec.hydra"), *local]
    if "openmpi" not in mpi:
        return [mpirun]
    shared = "sm" if mpi.endswith("5") else "vader"
    return [mpirun, *OPEN_MPI, "--mca", "btl", btl or f"self,{shared}"]


def program(name, mpi):
    return harness.BUILD / f"selftests/mpi/{name}-{mpi}"


def mpirun(mpi, *argv, env=None, **options):
    """The launcher itself has the adapter preloaded too."""
    env = {"LD_PRELOAD": adapter(mpi)} | (env or {})
    return harness.run(*launcher(mpi), *argv, env=env, **options)


def by_rank(pattern, text):
    return {
        int(rank): {key: int(nr) for key, nr in re.findall(r"(\S+)=(\d+)", words)}
        for rank, words in re.findall(pattern, text, re.MULTILINE)
    }


def counted(err):
    """Each rank's calls by key, after checking the totals."""
    ranks = by_rank(r"^zcoll: rank (\d+): mpi: (.*)$", err)
    for counts in ranks.values():
        totals = counts.pop("taken"), counts.pop("passed")
        passed = sum(nr for key, nr in counts.items() if "." in key)
        assert totals == (sum(counts.values()) - passed, passed), err
    return ranks


def moved(err):
    return by_rank(r"^zcoll: rank (\d+): (calls=.*)$", err)


def notices(err):
    return re.findall(
        r"^zcoll: (?!rank \d+: (?:mpi[: ]|calls=))(.*)$", err, re.MULTILINE
    )


def check_counts(ranks, out, err, errors=None):
    """The notices must all match the pattern @errors."""
    expected = by_rank(r"^expect (\d+):(.*)$", out)
    assert len(expected) == ranks and counted(err) == expected, out + err
    assert all(errors and re.search(errors, line) for line in notices(err)), err


def cases(mpi, ranks, words, errors=None, **options):
    out, err = mpirun(
        mpi, "-n", ranks, program("cases", mpi), *words.split(), **options
    )
    check_counts(ranks, out, err, errors)
    return err


def for_each(names, mpis=MPIS):
    """A decorator that makes a test of the function for each MPI."""

    def add(function):
        for mpi in mpis:
            names[f"test_{function.__name__}_{mpi}"] = lambda mpi=mpi: function(mpi)

    return add
