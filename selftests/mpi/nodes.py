#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The MPI adapter across nodes that have only TCP between them."""

import re
import sys
from pathlib import Path

from hosts import (
    adapter,
    check_counts,
    counted,
    for_each,
    harness,
    launcher,
    moved,
    program,
)

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

from cluster import NODES, ON_NODE, main  # noqa: E402

HOSTS = f"{NODES[0]}:2,{NODES[1]}:1,{NODES[2]}:1"
# Not MPICH 4.0: over UCX's TCP, its MPI_Finalize sometimes hangs.
MPIS = ["openmpi", "openmpi5", "mpich5"]


def across(mpi, *argv):
    """Four ranks. Ranks 0 and 1 share the first node."""
    if "openmpi" in mpi:
        agent = ["--mca", "plm_rsh_agent", ON_NODE]
        options = [*agent, "--mca", "plm_rsh_no_tree_spawn", "1", "--host", HOSTS]
    else:
        options = ["-launcher", "ssh", "-launcher-exec", ON_NODE, "-hosts", HOSTS]
        options += [
            "-genv",
            "MPIR_CVAR_CH4_NETMOD",
            "ofi",
            "-genv",
            "FI_PROVIDER",
            "tcp",
        ]
    command = [*launcher(mpi, "tcp,self"), *options, "-n", 4]
    return harness.run(*command, "env", "ZCOLL_STATS=1", *argv)


def job(*settings, mpi="openmpi", case="nodes"):
    out, err = across(mpi, *settings, program("cases", mpi), case)
    check_counts(4, out, err)
    return moved(err)


def test_host_does_the_network():
    # The machine's own RDMA devices, if it has any, are not the nodes'.
    ranks = job(f"LD_PRELOAD={adapter('openmpi')}", "ZCOLL_PATHS=shm,tcp")
    assert ranks[1]["shm"] and not any("tcp" in paths for paths in ranks.values())


@for_each(globals(), MPIS)
def summary_needs_all_ranks(mpi):
    rank = "$OMPI_COMM_WORLD_RANK$PMI_RANK"
    for without, lines in (4, ["job of 4 ranks"]), (3, [f"rank {i}" for i in range(4)]):
        script = f'[ {rank} = {without} ] || export ZCOLL_MPI_SUMMARY=1; exec "$@"'
        argv = [f"LD_PRELOAD={adapter(mpi)}", "sh", "-c", script, "sh"]
        _, err = across(mpi, *argv, program("cases", mpi), "sum")
        assert sorted(re.findall(r"^zcoll: (.*): mpi: ", err, re.M)) == lines, err


def test_device_that_reaches_nobody():
    """Only the trial goes by TCP."""
    mock = harness.BUILD / "selftests/mpi/false_rdma.so"
    ranks = job(f"LD_PRELOAD={adapter('openmpi')}:{mock}")
    assert 0 < max(paths.get("tcp", 0) for paths in ranks.values()) < 10000, ranks


@for_each(globals(), MPIS[1:])
def nodes_know_of_each_other(mpi):
    ranks = job(f"LD_PRELOAD={adapter(mpi)}", "ZCOLL_PATHS=shm", mpi=mpi, case="sum")
    assert ranks[1]["shm"], ranks


@for_each(globals(), MPIS)
def node_without_the_adapter(mpi):
    rank = "$OMPI_COMM_WORLD_RANK$PMI_RANK"
    script = f'[ {rank} = 3 ] || export LD_PRELOAD={adapter(mpi)}; exec "$@"'
    _, err = across(mpi, "sh", "-c", script, "sh", program("cases", mpi), "absent")
    due = {"allreduce": 1, "allreduce.absent": 1}
    assert counted(err) == {0: due, 1: due, 2: {"allreduce.absent": 2}}, err


main(globals())
