#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Every form of every collective, on one node and on nodes that are only pretended."""

import re

from hosts import (
    MORE_MPIS,
    MPIS,
    adapter,
    cases,
    for_each,
    harness,
    launcher,
    moved,
    mpirun,
    program,
)

REQUESTS = "mixed unattended orders request_errors neighbours first_request"
REQUESTS += " behind_request at_the_end"
ERRORS = "disagree on count|room"


def ranks_for(mpi):
    """The others spin while they wait."""
    return 4 if "openmpi" in mpi or mpi == "intelmpi" else 2


@for_each(globals(), MORE_MPIS)
def one_node(mpi):
    env = {"TEST_COUNTS": "0 3 30000"}
    errors = "openmpi" not in mpi and ERRORS
    err = cases(mpi, ranks_for(mpi), f"sweep {REQUESTS}", errors, env=env)
    assert all(paths["shm"] for paths in moved(err).values()), err


@for_each(globals(), MPIS[:2])
def without_statistics(mpi):
    """The host's own requests then reach the program as they are."""
    argv = ["-n", 2, program("cases", mpi), *REQUESTS.split()]
    out, _ = mpirun(mpi, *argv, env={"ZCOLL_STATS": "0"})
    assert out.count("expect") == 2, out


def test_many_requests():
    cases("openmpi", 3, "many_requests")


def test_operations_of_the_host_climb_a_tree():
    cases("openmpi", 7, "sweep", env={"TEST_COUNTS": "1 1500"})


def across(mpi, nodes, words, counts="3", errors=None, **env):
    env |= {"TEST_NODES": nodes, "TEST_COUNTS": counts}
    err = cases(mpi, len(nodes), words, errors, env=env)
    for rank, paths in moved(err).items():
        assert "tcp" not in paths, err
        assert paths.get("shm") or nodes.count(nodes[rank]) == 1, err


def test_two_nodes():
    across("openmpi", "0011", "sweep shuffled", "0 3 300 70000")


def test_uneven_nodes():
    across("openmpi5", "01112", "sweep shuffled halves", "1 300 30000")


def test_five_nodes():
    across("openmpi", "0011223344", "sweep shuffled", "2")
    across("openmpi", "00112233", "sweep", "20000")


def test_long_calls_are_spread():
    for nodes in "0011", "0011223344":
        across("openmpi", nodes, "traffic")


def test_habits_hold_across_nodes():
    words = "longer early crossed recover aliases absolute movement pairs others"
    words += " gatherv_in_turn"
    across("openmpi", "0011", words)


@for_each(globals(), ["openmpi", "openmpi5"])
def requests_across_nodes(mpi):
    across(mpi, "0011", "mixed unattended orders behind_request at_the_end")


def test_mpichs_family_needs_threads_for_requests_across_nodes():
    across("intelmpi", "0011", "sweep halves", "3 30000")
    across(
        "intelmpi", "0011", "sweep unattended at_the_end", "3 30000", TEST_THREADED="1"
    )


def test_timeout_across_nodes():
    env = {"TEST_NODES": "011", "ZCOLL_TIMEOUT": "2"}
    argv = ["-n", 3, program("cases", "openmpi"), "late"]
    env["LD_PRELOAD"] = adapter("openmpi")
    job = harness.start(*launcher("openmpi"), *argv, env=env)
    _, err = job.communicate()
    assert job.returncode and re.search("barrier.*timed out waiting for", err), err


harness.main(globals())
