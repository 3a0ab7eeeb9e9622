# SPDX-License-Identifier: MIT
"""The MPI libraries that zcoll is measured against, and how to start each."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

CACHE = Path(
    os.environ.get("TOOLS_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zcoll"
)

# Without these, page faults on a peer's temporaries double its time on large
# messages.
KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
OWN_TRANSPORT = {"OMPI_MCA_pml": "ob1"}
ONE_NODE = OWN_TRANSPORT | {"OMPI_MCA_btl": "^tcp"}
# Open MPI otherwise refuses UCX on a node that has no RDMA adapter.
UCX = {"OMPI_MCA_pml": "ucx"} | {
    f"OMPI_MCA_{layer}_ucx_{what}": "any"
    for layer in ("pml", "opal_common")
    for what in ("tls", "devices")
}
YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "1"}


@dataclass(frozen=True)
class Peer:
    title: str
    build: str  # its program is versus-BUILD
    launcher: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)

    def run(self, ranks: int, command: Sequence[str]) -> Iterator[str]:
        """Yield the job's lines of output as they come; raise if it fails."""
        argv = [*self.launcher, "-n", str(ranks), *command]
        with subprocess.Popen(
            argv,
            env=os.environ | KEEP_HEAP | AS_ROOT | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as job:
            yield from job.stdout or ()
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, " ".join(argv))

    @property
    def interposer(self) -> str:
        return f"libzcoll-{self.build.rstrip('5')}.so"


def bound(build: str) -> list[str]:
    """A launcher that binds each rank to a core."""
    conda = CACHE / build / "env/bin/mpirun"
    return [str(conda) if build[-1] == "5" else f"mpirun.{build}", "--bind-to", "core"]


PEERS = {
    "openmpi": Peer("Open MPI 4", "openmpi", bound("openmpi"), ONE_NODE),
    "openmpi-ucx": Peer("Open MPI 4, UCX", "openmpi", bound("openmpi"), UCX),
    "openmpi5": Peer("Open MPI 5", "openmpi5", bound("openmpi5"), ONE_NODE),
    "openmpi5-ucx": Peer("Open MPI 5, UCX", "openmpi5", bound("openmpi5"), UCX),
    "mpich": Peer("MPICH 4", "mpich", bound("mpich")),
    "mpich5": Peer("MPICH 5", "mpich5", bound("mpich5")),
}


def on_two_cores(peer: Peer) -> Peer:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    unbound = [peer.launcher[0], "--oversubscribe", "--bind-to", "none"]
    return replace(
        peer, launcher=["taskset", "-c", cores, *unbound], env=peer.env | YIELDING
    )


# More ranks than cores. The others spin, and take milliseconds a call.
CROWDED = {name: on_two_cores(PEERS[name]) for name in ("openmpi", "openmpi5")}

# Between two network namespaces, where both sides have only TCP.
ACROSS_NODES = {
    "openmpi": replace(
        PEERS["openmpi"],
        launcher=[str(Path(__file__).with_name("two-nodes"))],
        env=OWN_TRANSPORT,
    ),
}
