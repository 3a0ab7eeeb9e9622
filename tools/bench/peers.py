# SPDX-License-Identifier: MIT
"""The MPI libraries that zcoll is measured against, and how to start each."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from placement import BenchError, Placement, Survey

HERE = Path(__file__).resolve().parent
CACHE = Path(
    os.environ.get("TOOLS_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zcoll"
)

# Without these, page faults on a peer's temporaries double its time on large
# messages.
KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
OWN_TRANSPORT = {"OMPI_MCA_pml": "ob1"}
# Open MPI otherwise refuses UCX on a node that has no RDMA adapter.
UCX = {"OMPI_MCA_pml": "ucx"} | {
    f"OMPI_MCA_{layer}_ucx_{what}": "any"
    for layer in ("pml", "opal_common")
    for what in ("tls", "devices")
}


@dataclass(frozen=True)
class Peer:
    title: str
    build: str  # its program is versus-BUILD
    launcher: str
    env: dict[str, str] = field(default_factory=dict)

    @property
    def adapter(self) -> str:
        raise NotImplementedError

    def options(self, placement: Placement) -> list[str]:
        """What makes the launcher follow the placement."""
        raise NotImplementedError

    def run(self, placement: Placement, command: Sequence[str]) -> Iterator[str]:
        """Yield the job's lines of output as they come; raise if it fails."""
        # Not every launcher carries the environment to other hosts.
        ours = {k: v for k, v in os.environ.items() if k.startswith("ZCOLL_")}
        argv = [
            *wrapper(placement),
            self.launcher,
            *self.options(placement),
            *("-n", str(placement.ranks), "env"),
            *(f"{k}={v}" for k, v in (KEEP_HEAP | ours | self.env).items()),
            *command,
        ]
        env = os.environ | AS_ROOT | self.env
        if placement.kind != "bound":
            env = {k: v for k, v in env.items() if not k.startswith("SLURM_")}
        with subprocess.Popen(
            argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as job:
            yield from job.stdout or ()
        if job.returncode:
            raise BenchError(f"status {job.returncode} from: {' '.join(argv)}")

    def survey(self, placement: Placement) -> Survey:
        try:
            return Survey(placement, self.run(placement, [str(HERE / "where")]))
        except BenchError as error:
            raise BenchError(f"{self.title} cannot place the ranks: {error}") from None


def wrapper(placement: Placement) -> list[str]:
    if placement.kind == "crowded":
        cores = sorted(os.sched_getaffinity(0))[:2]
        return ["taskset", "-c", ",".join(map(str, cores))]
    return [str(HERE / "two-nodes")] if placement.kind == "namespaces" else []


class OpenMpi(Peer):
    adapter = "libzcoll-openmpi.so"

    def options(self, placement: Placement) -> list[str]:
        mca = {}
        if placement.kind == "bound":
            options = ["--map-by", "core", "--bind-to", "core"]
        else:
            options = ["--oversubscribe", "--bind-to", "none"]
        if placement.kind != "bound" and placement.ranks > 2:
            mca["mpi_yield_when_idle"] = "1"
        if placement.nodes == 1:
            mca["btl"] = "^tcp"
        if placement.hosts:
            options += ["--host", placement.host_list]
        if placement.rsh:
            mca["plm_rsh_agent"] = placement.rsh
        return options + [word for pair in mca.items() for word in ("--mca", *pair)]


class Mpich(Peer):
    adapter = "libzcoll-mpich.so"

    def options(self, placement: Placement) -> list[str]:
        options = ["-bind-to", "core"]
        if placement.hosts:
            options += ["-hosts", placement.host_list]
        if placement.rsh:
            options += ["-launcher", "rsh", "-launcher-exec", placement.rsh]
        return options


def cached(build: str) -> tuple[str, str]:
    return build, str(CACHE / build / "env/bin/mpirun")


PEERS: dict[str, Peer] = {
    "openmpi": OpenMpi("Open MPI 4", "openmpi", "mpirun.openmpi", OWN_TRANSPORT),
    "openmpi-ucx": OpenMpi("Open MPI 4, UCX", "openmpi", "mpirun.openmpi", UCX),
    "openmpi5": OpenMpi("Open MPI 5", *cached("openmpi5"), OWN_TRANSPORT),
    "openmpi5-ucx": OpenMpi("Open MPI 5, UCX", *cached("openmpi5"), UCX),
    "mpich": Mpich("MPICH 4", "mpich", "mpirun.mpich"),
    "mpich5": Mpich("MPICH 5", *cached("mpich5")),
}

# Where ranks share cores, the others spin, and take milliseconds a call.
SUITED = {
    "bound": list(PEERS),
    "crowded": ["openmpi", "openmpi5"],
    "namespaces": ["openmpi"],
}


def in_namespaces(ranks: int) -> Placement:
    """On the nodes that the script two-nodes makes."""
    rsh = f"{HERE / 'two-nodes'} --far"
    return Placement(ranks, ("10.77.0.1", "10.77.0.2"), "namespaces", rsh)
