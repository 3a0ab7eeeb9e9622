#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The MPI adapter across nodes that have only TCP between them."""

import sys

from hosts import HERE, adapter, check_counts, harness, launcher, moved, program

sys.path.append(str(HERE.parent / "launch"))

from cluster import NODES, ON_NODE, main  # noqa: E402

HOSTS = f"{NODES[0]}:2,{NODES[1]}:1,{NODES[2]}:1"
OPTIONS = [
    *["--mca", "plm_rsh_agent", ON_NODE, "--mca", "plm_rsh_no_tree_spawn", "1"],
    *["--host", HOSTS, "-n", 4],
]


# Not MPICH 4.0: over UCX's TCP, its MPI_Finalize sometimes hangs.
def test_open_mpi():
    # The machine's own RDMA devices, if it has any, are not the nodes'.
    settings = ["ZCOLL_STATS=1", "ZCOLL_PATHS=shm,tcp"]
    argv = ["env", f"LD_PRELOAD={adapter('openmpi')}", *settings]
    argv += [program("cases", "openmpi"), "nodes"]
    out, err = harness.run(*launcher("openmpi", "tcp,self"), *OPTIONS, *argv)
    check_counts(4, out, err)
    assert "tcp=" not in err and moved(err)[1]["shm"], err


main(globals())
