#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The MPI adapter on one node. MPICH spins, so it gets few ranks and few calls."""

import os
import re

from hosts import (
    MORE_MPIS,
    MPIS,
    adapter,
    cases,
    check_counts,
    counted,
    for_each,
    harness,
    launcher,
    moved,
    mpirun,
    notices,
    program,
)

DEBIAN = MPIS[:2]
ONCE_A_BINDING = """barrier bcast gather gatherv scatter scatterv allgather allgatherv
    alltoall alltoallv alltoallw reduce reduce_scatter reduce_scatter_block scan exscan
    alloc_mem iallreduce ibarrier ialltoallw"""
MPI4PY = """
from array import array
from mpi4py import MPI
comm = MPI.COMM_WORLD.Dup()
data = array("d", [comm.rank + 1])
comm.Allreduce(MPI.IN_PLACE, data)
assert data[0] == 3 and comm.allgather(comm.rank) == [0, 1]
comm.Free()
"""
# As mpi4py loads its library, which Debian builds for Open MPI alone.
LATE_MPICH = """
from ctypes import CDLL, byref, c_int, c_void_p, c_int64
CDLL("libmpich.so.12")
CDLL(None).MPI_Init(None, None)
one = c_int(1)
in_place, mpi_int, mpi_sum, world = c_void_p(-1), 0x4C000405, 0x58000003, 0x44000000
CDLL(None).MPI_Allreduce_c(in_place, byref(one), c_int64(1), mpi_int, mpi_sum, world)
assert one.value == 2
CDLL(None).MPI_Finalize()
"""


@for_each(globals(), MORE_MPIS)
def calls(mpi):
    words = "abi movement absolute aliases reductions forms others pairs halves"
    words += " progress memory communicators callbacks errors"
    ranks, many = (3, "2000") if "openmpi" in mpi else (2, "20")
    errors = "openmpi" not in mpi and "disagree on count"
    err = cases(mpi, ranks, words, errors, env={"TEST_COMMUNICATORS": many})
    assert all(paths["map"] and paths["shm"] for paths in moved(err).values()), err
    assert len(moved(err)) == ranks, err


@for_each(globals())
def threads(mpi):
    many = "200" if "openmpi" in mpi else "5"
    words = "threads communicators progress callbacks"
    err = cases(mpi, 2, words, env={"TEST_COMMUNICATORS": many})
    assert err.count(" calls=") == 2, err


@for_each(globals())
def habits(mpi):
    words = "small_stack crossed early longer forked recover early_first"
    errors = "mpich" in mpi and "disagree on count|room"
    cases(mpi, 4 if "openmpi" in mpi else 2, words, errors)


def test_late_root_where_the_host_gathers_by_a_tree():
    """As Open MPI does by itself from eight ranks on."""
    start = launcher("openmpi")
    start[start.index("^tuned")] = "tuned,basic,libnbc,self"
    start += ["--mca", "coll_tuned_use_dynamic_rules", "1"]
    start += ["--mca", "coll_tuned_gather_algorithm", "2"]
    argv = ["-n", 4, program("cases", "openmpi"), "late_root"]
    env = {"LD_PRELOAD": adapter("openmpi")}
    check_counts(4, *harness.run(*start, *argv, env=env))


@for_each(globals(), DEBIAN)
def waiting_rank_keeps_polling(mpi):
    if len(os.sched_getaffinity(0)) < 2:
        raise harness.Skip("crowded ranks may sleep, and there is one CPU")
    cases(mpi, 2, "awake")


@for_each(globals())
def rank_without_the_adapter(mpi):
    argv = [program("cases", mpi), "absent"]
    # The shell has the adapter, and outlives the program that lacks it.
    bare = ["sh", "-c", 'env -u LD_PRELOAD "$@"; exit', "sh", *argv]
    _, err = mpirun(mpi, "-n", 2, *argv, ":", "-n", 2, *bare)
    due = {"allreduce": 1, "allreduce.absent": 1}
    assert counted(err) == {0: due, 1: due}, err


@for_each(globals(), ["openmpi", "openmpi5"])
def spawned_rank_without_the_adapter(mpi):
    command = [*launcher(mpi, "self,tcp"), "--mca", "btl_tcp_if_include", "lo"]
    argv = ["-n", 2, program("cases", mpi), "spawn"]
    check_counts(2, *harness.run(*command, *argv, env={"LD_PRELOAD": adapter(mpi)}))


def test_fault_tolerance_is_the_hosts():
    argv = ["--with-ft", "ulfm", "-n", 3, program("cases", "openmpi5")]
    check_counts(3, *mpirun("openmpi5", *argv, "revoked"))
    env = {"LD_PRELOAD": adapter("openmpi5")}
    job = harness.start(*launcher("openmpi5"), *argv, "killed", env=env)
    out, err = job.communicate()
    due = {"allreduce.ulfm": 2}
    assert out.count("survived") == 2 and counted(err) == {0: due, 1: due}, out + err


@for_each(globals(), [*MPIS[1:], "abi"])
def sessions(mpi):
    assert counted(cases(mpi, 2, "sessions"))


def test_three_ranks_mpich():
    cases("mpich", 3, "sum aliases absolute")


@for_each(globals())
def fortran(mpi):
    harness.need("gfortran")
    out, err = mpirun(mpi, "-n", 2, program("fortran", mpi))
    bindings = set(re.findall(r"ran (\S+)", out))
    print(f"# {mpi}: {' '.join(sorted(bindings))}")
    assert len(bindings) == 3 or (bindings and mpi not in DEBIAN), out
    nr = len(bindings)
    due = dict.fromkeys(ONCE_A_BINDING.split(), nr) | {
        "allreduce": 4 * nr,
        "barrier": nr + 1,
        "ineighbor_allgather.topology": nr,
    }
    if mpi != "openmpi":
        due |= {"allreduce_init": 2 * nr, "barrier_init": nr}
    assert counted(err) == {0: due, 1: due}, err


def test_mpi4py():
    _, err = mpirun("openmpi", "-n", 2, "/usr/bin/python3", "-c", MPI4PY)
    due = {"allreduce": 1, "allgather": 1, "allgatherv": 1}
    assert counted(err) == {0: due, 1: due}, err


def test_mpich_loaded_late():
    _, err = mpirun("mpich", "-n", 2, "/usr/bin/python3", "-c", LATE_MPICH)
    assert counted(err) == {0: {"allreduce": 1}, 1: {"allreduce": 1}}, err


@for_each(globals(), DEBIAN)
def wrong_family(mpi):
    env = {"LD_PRELOAD": adapter(DEBIAN[mpi == "openmpi"])}
    for argv in (
        [program("cases", mpi), "sum", "others", "memory"],
        [program("fortran", mpi)],
    ):
        _, err = mpirun(mpi, "-n", 2, *argv, env=env)
        assert len(notices(err)) == 2 and f"try libzcoll-{mpi}.so" in err, err
        assert not counted(err) and not moved(err), err


def test_standard_abi_is_not_that_of_mpich():
    for mpi, other in ("abi", "mpich5"), ("mpich5", "abi"):
        argv = ["-n", 2, program("cases", mpi), "each_form"]
        _, err = mpirun(mpi, *argv, env={"LD_PRELOAD": adapter(other)})
        assert len(notices(err)) == 2 and os.path.basename(adapter(mpi)) in err, err


def one_rank_differs(mpi, setting, reason):
    argv = [program("cases", mpi), "sum", "sum"]
    _, err = mpirun(mpi, "-n", 1, *argv, ":", "-n", 1, "env", setting, *argv)
    due = {f"allreduce.{reason}": 2}
    assert counted(err) == {0: due, 1: due}, err
    return " ".join(notices(err))


def test_off_on_one_rank():
    assert not one_rank_differs("openmpi", "ZCOLL_MPI=0", "off")
    assert "expected 0 or 1" in one_rank_differs("mpich", "ZCOLL_MPI=perhaps", "off")


def test_init_fails_on_one_rank():
    assert "ZCOLL_PATHS=x" in one_rank_differs("mpich", "ZCOLL_PATHS=x", "failed")
    assert "ZCOLL_ALGORITHM" in one_rank_differs(
        "mpich", "ZCOLL_ALGORITHM=ring", "failed"
    )


@for_each(globals(), DEBIAN)
def another_tool(mpi):
    env = {"LD_PRELOAD": f"{adapter(mpi)}:{program('tool', mpi)}.so"}
    assert cases(mpi, 2, "sum others", env=env).count("the other tool") == 2


@for_each(globals(), DEBIAN)
def timeout_is_fatal(mpi):
    env = {"LD_PRELOAD": adapter(mpi), "ZCOLL_TIMEOUT": "2"}
    job = harness.start(*launcher(mpi), "-n", 2, program("cases", mpi), "late", env=env)
    _, err = job.communicate()
    assert job.returncode, err
    assert any(re.match("barrier.*timed out", line) for line in notices(err)), err


@for_each(globals(), DEBIAN)
def library(mpi):
    out, err = harness.run(
        "sh", "-c", "echo $(echo hi)", env={"LD_PRELOAD": adapter(mpi)}
    )
    assert (out, err) == ("hi\n", "")
    names = harness.run("nm", "-Dj", "--defined-only", adapter(mpi))[0].split()
    assert "MPI_Allreduce" in names
    ours = r"P?MPI_|MPIX_|mpix?_|PMIx_Commit"
    assert all(re.match(ours, name) for name in names), names
    dynamic = harness.run("readelf", "-d", adapter(mpi))[0]
    assert "libmpi" not in dynamic and "[$ORIGIN]" in dynamic, dynamic


harness.main(globals())
