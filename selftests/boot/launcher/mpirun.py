#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Jobs across nodes under the mpirun of Open MPI and of MPICH, with no settings."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from cluster import NODES, ON_NODE, RANK, check_sums, harness, main

HOSTS = f"{NODES[0]}:2,{NODES[1]}:1,{NODES[2]}:1"
LAUNCH = {
    "openmpi": [
        *["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
        *["--mca", "plm_rsh_agent", ON_NODE, "--mca", "plm_rsh_no_tree_spawn", "1"],
        *["--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--host", HOSTS],
        *["--mca", "mpi_yield_when_idle", "1"],
    ],
    "mpich": [
        *["-launcher", "rsh", "-launcher-exec", ON_NODE, "-hosts", HOSTS],
        *["-genv", "UCX_TLS", "tcp,self"],
    ],
}


def mpirun(mpi: str, *argv: str, status: int = 0) -> tuple[str, str]:
    command = [harness.mpirun_of(mpi), *LAUNCH[mpi.rstrip("5")]]
    return harness.run(*command, "-n", 4, *argv, status=status)


def steps(mpi: str, words: str) -> None:
    program = f"{RANK}-{mpi}" if "mpi-" in words else RANK
    out, err = mpirun(mpi, program, *words.split())
    check_sums(out, 4, words.split().count("sum"))
    assert "zcoll" not in err and "PMIX" not in err, err


def late_rank(mpi: str, variable: str) -> None:
    """Rank 3 comes only when rank 0 has timed out once."""
    script = f"""
        case ${variable} in
        0) exec {RANK} time-out touch=/run/{mpi} sum;;
        3) until [ -L /run/{mpi} ]; do sleep 0.02; done;;
        esac
        exec {RANK} sum
    """
    Path("/run/late").write_text(script)
    check_sums(mpirun(mpi, "sh", "/run/late")[0], 4)


NO_MPI = "sum fork exec sum sum"
MPI_FIRST = "mpi-init mpi-sum sum mpi-sum sum mpi-finalize sum"
MPI_LATER = "sum mpi-init mpi-sum sum mpi-finalize"


def test_open_mpi_without_mpi() -> None:
    steps("openmpi", NO_MPI)


def test_open_mpi_with_mpi_first() -> None:
    steps("openmpi", MPI_FIRST)


def test_open_mpi_with_mpi_later() -> None:
    steps("openmpi", MPI_LATER)


def test_open_mpi_5_in_each_order() -> None:
    for words in (NO_MPI, MPI_FIRST, MPI_LATER):
        steps("openmpi5", words)


def test_open_mpi_5_gets_time_to_note_a_finalize() -> None:
    steps("openmpi5", "sum lingered")


def test_open_mpi_after_mpi() -> None:
    steps("openmpi", "mpi-init mpi-finalize sum")


def test_open_mpi_after_a_slow_finalize() -> None:
    """One rank of a node is still leaving PMIx when the other comes back."""
    for rank in (1, 0):
        steps("openmpi", f"mpi-init slow={rank} mpi-finalize slow=none sum")


def test_open_mpi_with_a_late_rank() -> None:
    late_rank("openmpi", "OMPI_COMM_WORLD_RANK")


def test_open_mpi_with_a_slow_daemon() -> None:
    """Init does not time out while PMIx may still change the environment."""
    script = f"""
        if [ $OMPI_COMM_WORLD_RANK != 2 ]; then
            until [ -L /run/timed-out ]; do sleep 0.02; done
            exec {RANK} sum
        fi
        kill -STOP $PPID
        {RANK} time-out touch=/run/timed-out sum &
        sleep 0.7
        [ -L /run/timed-out ] || echo waited
        kill -CONT $PPID
        wait $!
    """
    Path("/run/slow").write_text(script)
    out, _ = mpirun("openmpi", "sh", "/run/slow")
    check_sums(out, 4)
    assert "waited" in out, out


def test_mpich_without_mpi() -> None:
    steps("mpich", NO_MPI)


def test_mpich_with_mpi_first() -> None:
    steps("mpich", MPI_FIRST)


def test_mpich_with_mpi_later() -> None:
    steps("mpich", MPI_LATER)


def test_mpich_with_a_late_rank() -> None:
    late_rank("mpich", "PMI_RANK")


def test_mpich_lets_a_rank_outlive_the_others() -> None:
    """Hydra would kill it if they left without a word."""
    script = f"""
        [ $PMI_RANK != 1 ] || echo $$ >/run/neighbour
        [ $PMI_RANK = 0 ] || exec {RANK} sum
        {RANK} sum
        while grep -qs 'State:.[^Z]' /proc/$(cat /run/neighbour)/status; do :; done
        sleep 0.3
        echo alive
    """
    out, _ = mpirun("mpich", "sh", "-c", script)
    check_sums(out, 4)
    assert "alive" in out, out


def test_mpich_says_why_it_is_too_late() -> None:
    _, err = mpirun(
        "mpich", f"{RANK}-mpich", "mpi-init", "mpi-finalize", "sum", status=1
    )
    assert "PMI_FD has been closed" in err and "ZCOLL_ROOT" in err, err
    _, err = mpirun("mpich", "sh", "-c", f"{RANK} sum; {RANK} sum", status=1)
    assert "one program for each rank" in err, err


if __name__ == "__main__":
    main(globals())
