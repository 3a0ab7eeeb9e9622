#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""What a site tries the adapter with: switches, times, the summary, checks and GPUs."""

import re
import shutil
import tempfile

from hosts import (
    MPIS,
    adapter,
    by_rank,
    cases,
    counted,
    for_each,
    harness,
    mpirun,
    notices,
    program,
)

DEBIAN = MPIS[:2]
MOCKS = harness.BUILD / "selftests/mpi"


def run(words, mpi="openmpi", ranks=2, **env):
    return mpirun(mpi, "-n", ranks, program("cases", mpi), *words.split(), env=env)[1]


def test_switches():
    every = {"allreduce", "iallreduce", "allreduce_init", "ibarrier"}
    for value, off in {
        "": set(),
        "none": every,
        "allreduce": {"ibarrier"},
        ' "MPI_Barrier, IALLREDUCE" ': {"allreduce", "allreduce_init"},
        "-iallreduce": {"iallreduce"},
        "^allreduce_init,barrier": {"allreduce_init", "ibarrier"},
        "all;-allreduce;iallreduce": {"allreduce", "allreduce_init"},
    }.items():
        err = run("each_form", ZCOLL_MPI_COLLECTIVES=value)
        due = {f"{key}.off" if key in off else key for key in every}
        assert set(counted(err)[0]) == due and not notices(err), (value, err)


def test_mistyped_switch():
    err = run("sum", ZCOLL_MPI_COLLECTIVES="bcast,alreduce\033[2J")
    assert counted(err)[1] == {"allreduce.off": 1}, err
    assert "'alreduce?[2J' is not a collective" in notices(err)[0], err


def test_one_ranks_switch_holds_for_all():
    argv = [program("cases", "openmpi"), "sum"]
    other = ["env", "ZCOLL_MPI_COLLECTIVES=-allreduce", "ZCOLL_MPI_SUMMARY=1"]
    _, err = mpirun("openmpi", "-n", 1, *argv, ":", "-n", 1, *other, *argv)
    assert counted(err) == {0: {"allreduce.off": 1}, 1: {"allreduce.off": 1}}, err


def test_times():
    """Rank 0 waits for a sleeping rank, in a call and for a request."""
    for env, key, side in (
        ({}, "allreduce", 1),
        ({"ZCOLL_MPI": "0"}, "allreduce.off", 2),
    ):
        err = run("slow_peer", **env)
        line = r"rank 0: mpi time: of (\S+) s, (\S+)% in zcoll and (\S+)% in .*: (.*)"
        found = re.search(line, err)
        times = dict(item.split() for item in found[4].split(", "))
        shares = float(found[2]), float(found[3])
        assert float(times[key]) > 0.05 and float(times[f"i{key}"]) > 0.05, err
        total = sum(map(float, times.values())) / float(found[1])
        assert abs(shares[side - 1] - 100 * total) < 0.2 and not shares[2 - side], err


@for_each(globals(), DEBIAN)
def summary(mpi):
    err = run("sum others", mpi, 3, ZCOLL_STATS="0", ZCOLL_MPI_SUMMARY="yes")
    counts, times = err.splitlines()
    assert counts == (
        "zcoll: job of 3 ranks: mpi: taken=18 passed=3 "
        "allreduce=15 allreduce.type=3 scan=3"
    ), err
    assert times.startswith("zcoll: job of 3 ranks: mpi time: of "), err


def verdicts(err):
    return list(by_rank(r"^zcoll: rank (\d+): mpi verify: (.*)$", err).values())


@for_each(globals(), ["openmpi", "mpich5"])
def verified_results_are_the_hosts(mpi):
    ranks = 4 if mpi == "openmpi" else 2
    env = {"ZCOLL_MPI_VERIFY": "1", "TEST_COUNTS": "0 3 3000"}
    err = cases(mpi, ranks, "sweep pairs others reductions absolute", env=env)
    assert len(verdicts(err)) == ranks, err
    for verdict in verdicts(err):
        assert verdict["same"] > 600 and verdict["unsure"] + verdict["wrong"] == 0, err


def test_verifying_finds_a_wrong_sum():
    """But not one whose terms cancel, and so differ with the order."""
    preload = f"{adapter('openmpi')}:{MOCKS}/false_sums.so"
    err = run("miscounted", ranks=4, ZCOLL_MPI_VERIFY="1", LD_PRELOAD=preload)
    assert verdicts(err) == 4 * [{"same": 1, "unsure": 0, "wrong": 1}], err
    assert "allreduce: the result of rank 2 of 4 differs from the host's" in err, err


def with_driver(mpi, name, words, **env):
    with tempfile.TemporaryDirectory() as folder:
        env["TEST_DRIVER"] = shutil.copy(MOCKS / "device_driver.so", f"{folder}/{name}")
        env["LD_PRELOAD"] = f"{adapter(mpi)}:{program('device_aware', mpi)}.so"
        cases(mpi, 3 if mpi == "openmpi" else 2, words, env=env)


def test_each_gpu_driver():
    for name in "libcuda.so.1", "libhsa-runtime64.so.1", "libze_loader.so.1":
        with_driver("openmpi", name, "devices")
    for version in "50223000", "60200000":
        with_driver("mpich", "libamdhip64.so", "devices", TEST_HIP_VERSION=version)


def test_gpu_across_nodes():
    with_driver("openmpi", "libcuda.so.1", "devices", TEST_NODES="001")


@for_each(globals(), DEBIAN)
def gpu_driver_loaded_late(mpi):
    with_driver(mpi, "libcuda.so.1", "late_driver")


harness.main(globals())
