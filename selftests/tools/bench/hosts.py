#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The benchmark against MPI on hosts that the user names."""

import importlib
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from cluster import NODES, ON_NODE, harness, main

sys.path.append(str(Path(__file__).resolve().parents[2] / "boot/launcher"))
slurm = importlib.import_module("slurm")

DRIVER = Path(__file__).resolve().parents[3] / "tools/bench/compare.py"
BRIEF = [
    f"--build={harness.BUILD}",
    "--seconds=0",
    "--warm-up=0",
    "--op=allgather",
    "--data=fresh",
    "--save=/run/results",
]


def drive(mpi: str, *options: str, status: int = 0) -> tuple[str, str]:
    harness.mpirun_of(mpi)
    if len(os.sched_getaffinity(0)) < 2:
        raise harness.Skip("needs two cores")
    command = [sys.executable, DRIVER, mpi, *BRIEF, "--sizes=8,9999G", "--rsh", ON_NODE]
    return harness.run(*command, *options, status=status, env=harness.BESIDE_MPI)


def test_open_mpi_on_a_list() -> None:
    out, err = drive("openmpi", "--ranks=3", f"--hosts={NODES[0]},{NODES[1]}")
    assert "3 ranks on 2 nodes, 1 to 2 ranks a node, each bound to a core" in out, out
    assert out.count("tcp") == 2 and "lack of memory: 9999 GiB" in err, out + err


def test_mpich_on_a_file() -> None:
    Path("/run/list").write_text(f"{NODES[0]} # first\n\n{NODES[1]}\n{NODES[1]}\n")
    out, _ = drive("mpich", "--ranks=2", "--hosts=/run/list")
    assert "2 ranks on 2 nodes, 1 rank a node" in out and out.count("tcp") == 2, out


def test_a_host_with_too_few_cores() -> None:
    ranks = (os.cpu_count() or 1) + 1
    _, err = drive("mpich", f"--ranks={ranks}", f"--hosts={NODES[0]}", status=1)
    assert f"{NODES[0]} has no core for each of its {ranks} ranks" in err, err


def test_in_a_slurm_allocation() -> None:
    slurm.start_slurm()
    for mpi in ("openmpi", "mpich"):
        harness.mpirun_of(mpi)
        out, _ = harness.run(
            *("salloc", "-N2", "-n2", sys.executable, DRIVER, mpi, *BRIEF, "--sizes=8"),
            env=harness.BESIDE_MPI,
        )
        assert "2 ranks on 2 nodes" in out and out.count("tcp") == 2, out


if __name__ == "__main__":
    main(globals())
