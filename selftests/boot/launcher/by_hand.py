#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Ranks that are isolated, and jobs that were given the same port."""

import contextlib
import shutil
import signal
import socket
import sys
from pathlib import Path
from subprocess import Popen

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from cluster import NODES, RANK, check_sums, harness, main, on

A, B, C = NODES
PORT = 7700


def start(node: str, env: dict[str, str], *command: str) -> Popen[str]:
    return harness.start(*on(node, *(command or [RANK]), "sum"), env=env)


def own(rank: int, size: int = 2, **more: str) -> dict[str, str]:
    place = {"ZCOLL_RANK": str(rank), "ZCOLL_SIZE": str(size)}
    return place | {"ZCOLL_ROOT": f"{A}:{PORT}"} | more


def torchrun(rank: int, **more: str) -> dict[str, str]:
    return {
        "RANK": str(rank),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": A,
        "MASTER_PORT": str(PORT - 1),
        "TORCHELASTIC_RUN_ID": "none",
    } | more


def succeed(*ranks: Popen[str], tcp: bool = True) -> None:
    outs, errs = zip(*(rank.communicate() for rank in ranks), strict=True)
    assert not any(rank.returncode for rank in ranks), errs
    check_sums("".join(outs), len(ranks), tcp=tcp)


def fail(rank: Popen[str], *phrases: str) -> None:
    _, err = harness.finish(rank, 1)
    assert "init failed" in err and any(phrase in err for phrase in phrases), err


def sockets(node: str, *filters: str) -> set[str]:
    return set(harness.run(*on(node, "ss", "-Hnt", *filters))[0].splitlines())


def await_port() -> None:
    harness.wait_until(lambda: sockets(A, "-l", f"sport = {PORT}"), 20)


def await_call(node: str) -> None:
    """Until a rank on that node has called the port, and hung up."""
    ended = ["state", "time-wait", f"dport = {PORT}"]
    before = sockets(node, *ended)
    harness.wait_until(lambda: sockets(node, *ended) - before, 20)


def test_isolated_ranks_with_one_host_name() -> None:
    rename = ["unshare", "--uts", "sh", "-c", 'hostname same; exec "$@"', "sh", RANK]
    succeed(start(A, torchrun(0), *rename), start(B, torchrun(1), *rename))


def test_one_node_with_a_slow_rank() -> None:
    first = start(A, torchrun(0))
    await_port()
    succeed(first, start(A, torchrun(1)), tcp=False)


def test_no_port_at_first() -> None:
    """Rank 0 gives up before it would look to the network."""
    harness.need("strace")
    trace = ["strace", "-f", "-e", "trace=socket", RANK]
    _, err = harness.finish(start(A, torchrun(0, ZCOLL_TIMEOUT="1ms"), *trace), 1)
    assert "socket(AF_UNIX" in err and "AF_INET" not in err, err


def test_named_jobs_share_a_port() -> None:
    """The second job's rank 1 is there in time to be taken for the first's."""
    for place, name in ((own, "ZCOLL_JOB"), (torchrun, "TORCHELASTIC_RUN_ID")):
        for node in (A, B):
            one, two = ({name: salt, "TEST_SALT": salt} for salt in "12")
            first = start(A, place(0, **one))
            await_port()
            late = start(node, place(1, **two))
            second = start(A, place(0, **two))
            if node == A:
                succeed(second, late, tcp=False)
            else:
                await_call(node)
            succeed(first, start(node, place(1, **one)), tcp=node != A)
            if node != A:
                succeed(second, late)


def test_another_program_or_slurm_job() -> None:
    other = shutil.copy(RANK, "/run/other")
    library = {"LD_LIBRARY_PATH": str(harness.BUILD / "lib")}
    for node in (A, B):
        for more, program in ((library, other), ({"SLURM_JOB_ID": "7"}, RANK)):
            for rank in (start(A, own(0)), start(node, own(1, **more), program)):
                fail(rank, "differ in program, user, Slurm job")
    succeed(
        start(A, own(0, ZCOLL_JOB="both")),
        start(B, own(1, ZCOLL_JOB="both", **library), other),
    )


def test_another_user() -> None:
    harness.need("setpriv")
    if len(Path("/proc/self/uid_map").read_text().split()[2]) < 5:
        raise harness.Skip("there is only one user here")
    keep = "+dac_override"
    user = [
        "setpriv",
        "--reuid=1",
        f"--inh-caps={keep}",
        f"--ambient-caps={keep}",
        RANK,
    ]
    for rank in (start(A, own(0)), start(B, own(1), *user)):
        fail(rank, "differ in program, user")


def test_a_second_rank_1_fails_all() -> None:
    for rank in [start(A, own(0, 3)), start(B, own(1, 3)), start(C, own(1, 3))]:
        fail(rank, "two processes claim to be rank 1")


def test_a_second_rank_0_fails_both() -> None:
    """At the Unix socket, and at the port."""
    for env in (own(0), torchrun(0, LOCAL_WORLD_SIZE="1")):
        first = start(A, env)
        await_port()
        fail(start(A, env), "another rank 0")
        fail(first, "two processes claim to be rank 0")


def test_a_rank_that_strays_push_out_calls_again() -> None:
    """Rank 1 is stopped with its call in the queue, ahead of many silent ones."""
    first = start(A, own(0))
    await_port()
    first.send_signal(signal.SIGSTOP)
    second = start(B, own(1))
    harness.wait_until(lambda: sockets(B, "state", "established"), 20)
    second.send_signal(signal.SIGSTOP)
    first.send_signal(signal.SIGCONT)
    with contextlib.ExitStack() as strays:
        for _ in range(30):
            assert strays.enter_context(socket.create_connection((A, PORT))).recv(1)
        second.send_signal(signal.SIGCONT)
        succeed(first, second)


def test_slurm_node_lists() -> None:
    step = {
        "SLURM_PROCID": "1",
        "SLURM_NODEID": "1",
        "SLURM_LOCALID": "0",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NUM_NODES": "2",
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_ID": "2",
        "ZCOLL_TIMEOUT": "50ms",
    }
    for nodes, more, says in (
        ("r[07-09,12]n[3,5]-ib,c", {}, '"r07n3-ib" does not resolve'),
        (f"{A},x[1-2]", {}, "10.77.0.1:20099"),
        (f"{A},x", {"SLURM_STEP_RESV_PORTS": "12003-12005"}, "10.77.0.1:12003"),
        *((bad, {}, "set ZCOLL_ROOT") for bad in ("a[1", "a[]", ",a", "a" * 300)),
    ):
        fail(start(B, step | more | {"SLURM_STEP_NODELIST": nodes}), says)


if __name__ == "__main__":
    main(globals())
