#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Whole MPI calls over RDMA, with no setting. Runs in each of two guests.

The first starts the jobs. The second stands in for sshd, and hides a file from its
ranks: librdmacm, so that they take path rdma, or the module's device.
"""

import os
import socket
import sys
from pathlib import Path

# The harness clears the environment.
NODE = int(os.environ["ZCOLL_RANK"])
HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

from hosts import adapter, by_rank, harness, launcher, moved  # noqa: E402

AGENT = str(HERE / "on-node")
AGENT_PORT = 7722
# What the second node lacks, and the path that it takes.
HIDDEN = {
    "openmpi": ("/usr/lib/*/librdmacm.so.1", "rdma"),
    "mpich5": ("/dev/zcoll", "verbs"),
}
BLOCK_BYTES = 256 * 1024
# The other calls of calls.c may have to return early, so the host joins their nodes.
TAKEN = {
    **dict.fromkeys(["barrier", "allgather", "alltoall", "reduce", "scan"], 1),
    **{"allreduce": 2, "reduce_scatter_block": 1},
}
# Not MPICH 4.0: over UCX's TCP, its MPI_Finalize sometimes hangs.
OPTIONS = {
    "openmpi": [
        *["--mca", "osc", "^ucx", "--mca", "plm_rsh_agent", AGENT],
        *["--host", "node0:2,node1:1", "-n", "3"],
    ],
    "mpich5": [
        *["-launcher", "ssh", "-launcher-exec", AGENT, "-hosts", "node0,node1"],
        *["-genv", "MPIR_CVAR_CH4_NETMOD", "ofi", "-genv", "FI_PROVIDER", "tcp"],
        *["-n", "2"],
    ],
}


def sync() -> None:
    with open(os.environ["VM_CONTROL"], "r+b", buffering=0) as control:
        control.write(b"sync\n")
        control.readline()


def serve(mpi: str) -> None:
    with socket.create_server(("node1", AGENT_PORT)) as listener:
        sync()
        connection, _ = listener.accept()
    with connection, connection.makefile() as lines:
        command = f"mount --bind /dev/null {HIDDEN[mpi][0]}; {lines.readline()}"
        output = {"stdout": connection.fileno(), "stderr": connection.fileno()}
        daemon = harness.start("unshare", "--mount", "sh", "-c", command, **output)
        harness.finish(daemon)


def launch(mpi: str, mpirun: list[str]) -> None:
    size = int(OPTIONS[mpi][-1])
    sync()
    _, err = harness.run(
        *mpirun,
        *OPTIONS[mpi],
        *["env", "ZCOLL_STATS=1", f"LD_PRELOAD={adapter(mpi)}"],
        harness.BUILD / f"selftests/mpi/rdma/calls-{mpi}",
        env={"TEST_AGENT_PORT": str(AGENT_PORT)},
    )
    calls = by_rank(r"^zcoll: rank (\d+): mpi: (.*)$", err)
    assert len(calls) == len(moved(err)) == size, err
    assert err.count("zcoll: ") == 3 * size, err
    for rank, paths in moved(err).items():
        assert TAKEN.items() <= calls[rank].items(), err
        path = HIDDEN[mpi][1] if rank == size - 1 else "verbs"
        read = paths.get(path, 0) - paths.get("staged", 0)
        assert read >= BLOCK_BYTES and "tcp" not in paths, err


def run_job(mpi: str) -> None:
    mpirun = launcher(mpi, "tcp,self")
    if NODE:
        serve(mpi)
    else:
        launch(mpi, mpirun)


def test_whole_calls_openmpi() -> None:
    run_job("openmpi")


def test_whole_calls_mpich() -> None:
    run_job("mpich5")


harness.main(globals())
