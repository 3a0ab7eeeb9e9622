# SPDX-License-Identifier: MIT
"""The MPI libraries that zcoll is measured against, and how to start each."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# Without these, page faults on a peer's temporaries double its time on large
# messages.
KEEP_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@dataclass(frozen=True)
class Peer:
    title: str
    launcher: Sequence[str]  # binds each rank to a core
    env: dict[str, str] = field(default_factory=dict)

    def run(self, ranks: int, command: Sequence[str]) -> Iterator[str]:
        """Yield the job's lines of output as they come; raise if it fails."""
        argv = [*self.launcher, "-n", str(ranks), *command]
        with subprocess.Popen(
            argv,
            env=os.environ | KEEP_HEAP | self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as job:
            yield from job.stdout or ()
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, " ".join(argv))


PEERS = {
    "openmpi": Peer(
        "Open MPI",
        ["mpirun.openmpi", "--bind-to", "core"],
        {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"},
    ),
    "mpich": Peer("MPICH", ["mpirun.mpich", "-bind-to", "core"]),
}

# Between two network namespaces, where both sides have only TCP.
ACROSS_NODES = {
    "openmpi": Peer(
        "Open MPI", [str(Path(__file__).with_name("two-nodes"))], PEERS["openmpi"].env
    ),
}
