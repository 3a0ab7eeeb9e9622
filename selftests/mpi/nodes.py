#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The MPI adapter across nodes that have only TCP between them."""

import sys

from hosts import (
    HERE,
    adapter,
    check_counts,
    counted,
    harness,
    launcher,
    moved,
    program,
)

sys.path.append(str(HERE.parent / "launch"))

from cluster import NODES, ON_NODE, main  # noqa: E402

HOSTS = f"{NODES[0]}:2,{NODES[1]}:1,{NODES[2]}:1"
OPTIONS = [
    *["--mca", "plm_rsh_agent", ON_NODE, "--mca", "plm_rsh_no_tree_spawn", "1"],
    *["--host", HOSTS, "-n", 4],
]


# Not MPICH 4.0: over UCX's TCP, its MPI_Finalize sometimes hangs.
def job(*settings):
    argv = ["env", "ZCOLL_STATS=1", *settings, program("cases", "openmpi"), "nodes"]
    out, err = harness.run(*launcher("openmpi", "tcp,self"), *OPTIONS, *argv)
    check_counts(4, out, err)
    return moved(err)


def test_host_does_the_network():
    # The machine's own RDMA devices, if it has any, are not the nodes'.
    ranks = job(f"LD_PRELOAD={adapter('openmpi')}", "ZCOLL_PATHS=shm,tcp")
    assert ranks[1]["shm"] and not any("tcp" in paths for paths in ranks.values())


def test_device_that_reaches_nobody():
    """Only the trial goes by TCP."""
    mock = harness.BUILD / "selftests/mpi/false_rdma.so"
    ranks = job(f"LD_PRELOAD={adapter('openmpi')}:{mock}")
    assert 0 < max(paths.get("tcp", 0) for paths in ranks.values()) < 10000, ranks


def test_node_without_the_adapter():
    """Ranks 0 and 1 share the first node, and still use zcoll between them."""
    preload = f"[ $OMPI_COMM_WORLD_RANK = 3 ] || export LD_PRELOAD={adapter('openmpi')}"
    argv = ["sh", "-c", f'{preload}; ZCOLL_STATS=1 exec "$@"', "sh"]
    argv += [program("cases", "openmpi"), "absent"]
    _, err = harness.run(*launcher("openmpi", "tcp,self"), *OPTIONS, *argv)
    due = {"allreduce": 1, "allreduce.absent": 1}
    assert counted(err) == {0: due, 1: due, 2: {"allreduce.absent": 2}}, err


main(globals())
