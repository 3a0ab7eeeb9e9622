#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll_init() under each launcher, with no settings."""

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import QUICK, ZCOLL, finish, main, need, ranks, run, start

BENCH = [ZCOLL, "bench", "--json", "--op=allreduce,alltoall", "-b64K", "-e64K", *QUICK]
OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]
UNIQUE = os.getpid()  # keeps runs of this test apart


def check(out, size):
    found = json.loads(out)
    assert (found["ranks"], found["wrong"], len(found["results"])) == (size, 0, 2)


def side_by_side(launch, rank_variable):
    """The jobs overlap: the first one's rank 0 waits until the second is done."""
    with tempfile.TemporaryDirectory() as folder:
        script = f"""
            if [ ${rank_variable} = 0 ]; then echo >{folder}/up
            else cat {folder}/go; fi; exec "$@"
        """
        os.mkfifo(f"{folder}/up")
        os.mkfifo(f"{folder}/go")
        first = start(*launch(2), "sh", "-c", script, "sh", *BENCH)
        Path(folder, "up").read_text()
        check(run(*launch(3), *BENCH)[0], 3)
        Path(folder, "go").write_text("")
        check(finish(first)[0], 2)


def by_variables(environment):
    """Two jobs at once, of 2 and 3 ranks, with their starts interleaved."""
    processes = {
        (size, rank): start(*BENCH, env=environment(size, rank))
        for rank in range(3)
        for size in (2, 3)
        if rank < size
    }
    for (size, rank), process in processes.items():
        out, err = finish(process)
        assert not err
        if rank:
            assert not out
        else:
            check(out, size)


def test_alone():
    check(run(*BENCH)[0], 1)


def test_zcoll_run():
    side_by_side(ranks, "ZCOLL_RANK")


def test_open_mpi():
    need(OPEN_MPI[0])
    side_by_side(lambda size: [*OPEN_MPI, "-n", size], "OMPI_COMM_WORLD_RANK")


def test_mpich():
    need("mpirun.mpich")
    side_by_side(lambda size: ["mpirun.mpich", "-n", size], "PMI_RANK")


def test_torchrun_variables():
    by_variables(
        lambda size, rank: {
            "RANK": str(rank),
            "WORLD_SIZE": str(size),
            "LOCAL_RANK": str(rank),
            "LOCAL_WORLD_SIZE": str(size),
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(20000 + UNIQUE % 10000 * 4 + size),
            "TORCHELASTIC_RUN_ID": "none",
            "TORCHELASTIC_RESTART_COUNT": "0",
        }
    )


def slurm(size, rank):
    return {
        "SLURM_PROCID": str(rank),
        "SLURM_LOCALID": str(rank),
        "SLURM_STEP_NUM_TASKS": str(size),
        "SLURM_STEP_NUM_NODES": "1",
        "SLURM_STEP_TASKS_PER_NODE": str(size),
        "SLURM_JOB_ID": str(UNIQUE),
        "SLURM_STEP_ID": str(size),
    }


def test_slurm_variables():
    by_variables(slurm)


def test_inner_launcher_wins():
    check(run(*ranks(2), *BENCH, env=slurm(4, 3))[0], 2)


def test_no_tcp_socket():
    need("strace")
    _, trace = run(
        *["strace", "-f", "-e", "trace=socket", *ranks(2), *BENCH],
        env={"ASAN_OPTIONS": "detect_leaks=0"},  # that needs ptrace too
    )
    assert "socket(AF_UNIX" in trace and "AF_INET" not in trace


if __name__ == "__main__":
    main(globals())
