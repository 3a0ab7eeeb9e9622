# SPDX-License-Identifier: MIT
"""The MPI libraries that zcoll is measured against, and how to start each."""

import functools
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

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
# UCC takes the collectives that it has, and Open MPI's own components the rest.
UCC = UCX | {"OMPI_MCA_coll_ucc_enable": "1", "OMPI_MCA_coll_ucc_priority": "100"}
INTEL_ROOT = CACHE / "intelmpi/env"
INTEL = {
    "I_MPI_ROOT": str(INTEL_ROOT),
    "FI_PROVIDER_PATH": str(INTEL_ROOT / "lib"),
}
# For a job that does nothing to start and end.
TRIAL_SECONDS = 120


@dataclass(frozen=True)
class Peer:
    title: str
    build: str  # its programs are versus-BUILD and apps-BUILD
    launcher: str
    env: dict[str, str] = field(default_factory=dict)

    @property
    def adapter(self) -> str:
        raise NotImplementedError

    def options(self, placement: Placement) -> list[str]:
        """What makes the launcher follow the placement."""
        raise NotImplementedError

    def settings(self, placement: Placement) -> dict[str, str]:
        """For the launcher and the ranks."""
        return self.env

    def start(
        self, placement: Placement, command: Sequence[str], stderr: int | None = None
    ) -> subprocess.Popen[str]:
        """The command may begin with settings, as NAME=VALUE."""
        # Not every launcher carries the environment to other hosts.
        ours = {k: v for k, v in os.environ.items() if k.startswith("ZCOLL_")}
        settings = self.settings(placement)
        argv = [
            *wrapper(placement),
            self.launcher,
            *self.options(placement),
            *("-n", str(placement.ranks), "env"),
            *(f"{k}={v}" for k, v in (KEEP_HEAP | ours | settings).items()),
            *command,
        ]
        env = os.environ | AS_ROOT | settings
        if placement.kind != "bound":
            env = {k: v for k, v in env.items() if not k.startswith("SLURM_")}
        return subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def run(self, placement: Placement, command: Sequence[str]) -> Iterator[str]:
        """Yield the job's lines of output as they come; raise if it fails."""
        with self.start(placement, command) as job:
            yield from job.stdout or ()
        if job.returncode:
            raise BenchError(
                f"status {job.returncode} from {self.title}: {' '.join(command)}"
            )

    def trial(self, placement: Placement, command: Sequence[str]) -> str:
        """All that a short job prints. If it fails, that is in the error."""
        with self.start(placement, command, subprocess.STDOUT) as job:
            try:
                output = job.communicate(timeout=TRIAL_SECONDS)[0]
            except subprocess.TimeoutExpired:
                job.send_signal(signal.SIGTERM)
                raise BenchError(
                    f"a trial has not ended in {TRIAL_SECONDS} s"
                ) from None
        if job.returncode:
            said = " ".join(re.sub(r"[-=*]{4,}", "", output).split())[:400]
            raise BenchError(f"a trial ended with status {job.returncode}: {said}")
        return output

    def survey(self, placement: Placement) -> Survey:
        output = self.trial(placement, [str(HERE / "where")])
        return Survey(placement, output.splitlines())

    def probe(self, placement: Placement, versus: Path) -> str:
        """Check that the MPI which runs is this one. Return its title and version."""
        ucc = UCC.items() <= self.env.items()
        verbose = ["OMPI_MCA_coll_ucc_verbose=3"] * ucc
        output = self.trial(placement, [*verbose, str(versus), "probe"])
        maker = self.title.split()[0]
        if not (found := re.search(rf"^version {maker}\D*([\d.]+)", output, re.M)):
            raise BenchError(f"{versus} has loaded another MPI: {output.strip()}")
        if ucc and ("running ucc allreduce" not in output or "fallback" in output):
            raise BenchError("UCC has not taken an allreduce")
        return f"{self.title} ({found[1]})"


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
        if placement.kind == "namespaces":
            options = ["-iface", "eth0"]
        if placement.hosts:
            options += ["-hosts", placement.host_list]
        if placement.rsh:
            options += ["-launcher", "rsh", "-launcher-exec", placement.rsh]
        return options


@functools.cache
def machine_file(placement: Placement) -> IO[str]:
    """Intel's launcher takes each host's count only from a file, kept until exit."""
    file = tempfile.NamedTemporaryFile("w", encoding="utf-8")  # noqa: SIM115
    print(*placement.host_list.split(","), sep="\n", file=file, flush=True)
    return file


class IntelMpi(Mpich):
    def settings(self, placement: Placement) -> dict[str, str]:
        binding = {"I_MPI_PIN_DOMAIN": "core", "I_MPI_PIN_ORDER": "compact"}
        yielding = {
            "I_MPI_PIN": "0",
            "I_MPI_THREAD_YIELD": "2",
            "I_MPI_SPIN_COUNT": "1",
        }
        return {
            **self.env,
            **(binding if placement.kind == "bound" else yielding),
            "I_MPI_FABRICS": "shm" if placement.nodes == 1 else "shm:ofi",
            "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT": "0",
        }

    def options(self, placement: Placement) -> list[str]:
        if not placement.hosts:
            return ["-bootstrap", "fork", "-localhost", "127.0.0.1"]
        options = ["-machinefile", machine_file(placement).name]
        if placement.rsh:
            options += ["-bootstrap", "rsh", "-bootstrap-exec", placement.rsh]
        elif "SLURM_JOB_NODELIST" in os.environ:
            options += ["-bootstrap", "slurm"]
        return options


def cached(build: str) -> tuple[str, str]:
    return build, str(CACHE / build / "env/bin/mpirun")


PEERS: dict[str, Peer] = {
    "openmpi": OpenMpi("Open MPI 4", "openmpi", "mpirun.openmpi", OWN_TRANSPORT),
    "openmpi-ucx": OpenMpi("Open MPI 4, UCX", "openmpi", "mpirun.openmpi", UCX),
    "openmpi5": OpenMpi("Open MPI 5", *cached("openmpi5"), OWN_TRANSPORT),
    "openmpi5-ucx": OpenMpi("Open MPI 5, UCX", *cached("openmpi5"), UCX),
    "openmpi5-ucc": OpenMpi("Open MPI 5, UCC", *cached("openmpi5"), UCC),
    "mpich": Mpich("MPICH 4", "mpich", "mpirun.mpich"),
    "mpich5": Mpich("MPICH 5", *cached("mpich5")),
    "mvapich": Mpich("MVAPICH", *cached("mvapich")),
    "intelmpi": IntelMpi(
        "Intel MPI", "intelmpi", str(INTEL_ROOT / "bin/mpiexec.hydra"), INTEL
    ),
}

# zcoll takes path ofi, through the libfabric that the MPI has loaded.
ON_OFI = {"ZCOLL_PATHS": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}
# Open MPI otherwise refuses this provider.
OFI_MTL = {
    "OMPI_MCA_pml": "cm",
    "OMPI_MCA_mtl": "ofi",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_mtl_ofi_provider_include": "tcp;ofi_rxm",
}
OFI_PEERS: dict[str, Peer] = {
    "openmpi-ofi": OpenMpi(
        "Open MPI 4, OFI", "openmpi", "mpirun.openmpi", ON_OFI | OFI_MTL
    ),
    "mpich5-ofi": Mpich(
        "MPICH 5, OFI", *cached("mpich5"), ON_OFI | {"MPIR_CVAR_CH4_NETMOD": "ofi"}
    ),
}

# Where ranks share cores, the others spin, and take milliseconds a call.
SUITED = {
    "bound": list(PEERS),
    "crowded": ["openmpi", "openmpi5", "intelmpi"],
    "namespaces": ["openmpi"],
}


def in_namespaces(ranks: int) -> Placement:
    """On the nodes that the script two-nodes makes."""
    rsh = str(HERE / "two-nodes")
    return Placement(ranks, ("10.77.0.1", "10.77.0.2"), "namespaces", rsh)
