#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Jobs across nodes under a Slurm of the test's own, with no settings."""

import functools
import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from cluster import NODES, RANK, check_sums, harness, is_real_root, main, on

STATE = Path("/run/slurm")
CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=head
SlurmctldPort=7817
SlurmdPort=7818
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={STATE}/munge
StateSaveLocation={STATE}
SlurmdSpoolDir={STATE}/%n
SlurmctldPidFile={STATE}/head.pid
SlurmdPidFile={STATE}/%n.pid
SlurmctldLogFile={STATE}/head.log
SlurmdLogFile={STATE}/%n.log
TmpFS={STATE}/%n
MailProg=/bin/true
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MpiParams=ports=12000-12099
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={NODES[0]},{NODES[1]} CPUs=4
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:8
"""


def daemon(*argv: object) -> None:
    """It ends with the test's namespaces."""
    with (STATE / "daemons.log").open("a") as log:
        subprocess.Popen(
            [str(word) for word in argv],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def idle_nodes() -> list[str]:
    return harness.run("sinfo", "-h", "-N", "-t", "idle", "-o", "%N %t")[0].split()[
        1::2
    ]


@functools.cache
def start_slurm() -> None:
    for program in ("munged", "slurmctld", "slurmd", "srun"):
        harness.need(program)
    if not is_real_root():
        raise harness.Skip("slurmd must be root to set a task's groups")
    STATE.mkdir()
    (STATE / "slurm.conf").write_text(CONFIGURATION)
    (STATE / "key").touch(0o600)
    (STATE / "key").write_bytes(os.urandom(128))
    os.environ["SLURM_CONF"] = str(STATE / "slurm.conf")
    files = [f"--{name}-file={STATE}/munge.{name}" for name in ("pid", "seed", "log")]
    daemon(
        "munged", "-Ff", f"--socket={STATE}/munge", f"--key-file={STATE}/key", *files
    )
    harness.wait_until((STATE / "munge.pid").exists, 30)
    daemon("slurmctld", "-D")
    harness.wait_until(lambda: ":1E89 " in Path("/proc/net/tcp").read_text(), 30)
    for node in NODES[:2]:
        (STATE / node).mkdir()
        daemon(*on(node, "slurmd", "-D", "-N", node))
    harness.wait_until(lambda: idle_nodes() == ["idle"] * 2, 30)


def srun(options: str, program: str, words: str, **env: str) -> None:
    start_slurm()
    # Or srun says that it has queued behind the last job, which is still ending.
    harness.wait_until(lambda: idle_nodes() == ["idle"] * 2, 30)
    out, err = harness.run(
        "srun", "-n3", *options.split(), program, *words.split(), env=env
    )
    check_sums(out, 3, words.split().count("sum"), tcp="-N1" not in options)
    assert not err, err


def need_pmix() -> None:
    start_slurm()
    if "pmix" not in "".join(harness.run("srun", "--mpi=list")):
        raise harness.Skip("this Slurm has no PMIx plug-in")


def test_plain() -> None:
    srun("-N2", RANK, "sum fork exec sum")


def test_one_node() -> None:
    srun("-N1", RANK, "sum")


def test_reserved_ports() -> None:
    srun("-N2 --resv-ports", RANK, "sum")


def test_rank_0_on_the_second_node() -> None:
    Path("/run/places").write_text(f"{NODES[1]}\n{NODES[0]}\n{NODES[1]}\n")
    srun("--distribution=arbitrary", RANK, "sum", SLURM_HOSTFILE="/run/places")


def test_pmi2() -> None:
    srun("-N2 --mpi=pmi2", RANK, "sum sum")


def test_pmix() -> None:
    need_pmix()
    # Without the node list there is no other way to start.
    srun("-N2 --mpi=pmix", "env", f"-u SLURM_STEP_NODELIST {RANK} sum fork exec sum")


def test_pmix_with_mpi() -> None:
    need_pmix()
    harness.need("mpicc.openmpi")
    for words in (
        "sum mpi-init mpi-sum mpi-finalize",
        "mpi-init sum mpi-sum mpi-finalize",
        "mpi-init slow=1 mpi-finalize slow=none sum",
    ):
        srun(
            "-N2 --mpi=pmix",
            f"{RANK}-openmpi",
            words,
            OMPI_MCA_pml="ob1",
            OMPI_MCA_btl="tcp,self",
        )


if __name__ == "__main__":
    main(globals())
