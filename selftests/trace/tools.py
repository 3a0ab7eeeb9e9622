#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""trace-cmd, perf, bpftrace and the manual's lines, on jobs that already run."""

import errno
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))
import tap

BUILD = Path(os.environ["BUILD_DIR"])
MANUAL = Path("Documentation/user/tracing.md").read_text("utf-8")
# A command for a tool to record, which lasts until its input ends.
HOLD = "echo recording; read -r _ || :"
LARGE = str(1 << 20)

Event = dict[str, str]
Process = subprocess.Popen[str]


def start(*argv: str, **env: str) -> Process:
    pipe = subprocess.PIPE
    return subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, text=True, cwd="/run", env=os.environ | env
    )


def output(*argv: str) -> str:
    return subprocess.check_output(argv, text=True, cwd="/run")


def tell(ranks: list[Process], letters: str) -> None:
    for rank in ranks:
        rank.stdin.write(letters)
        rank.stdin.flush()


def hear(ranks: list[Process], letters: str) -> None:
    for rank in ranks:
        assert rank.stdout.read(len(letters)) == letters


def run(ranks: list[Process], letters: str) -> None:
    tell(ranks, letters)
    hear(ranks, letters)


@contextmanager
def job(size: int, paths: str) -> Iterator[list[Process]]:
    """Its ranks, once they have run a collective."""
    env = {"ZCOLL_SIZE": str(size), "ZCOLL_ROOT": "@tracing", "ZCOLL_PATHS": paths}
    program = f"{BUILD}/selftests/trace/job"
    ranks = [start(program, ZCOLL_RANK=str(rank), **env) for rank in range(size)]
    try:
        run(ranks, "a")
        yield ranks
    finally:
        for rank in ranks:
            rank.stdin.close()
        statuses = [rank.wait() for rank in ranks]
    assert statuses == [0] * size


@contextmanager
def recording(*argv: str) -> Iterator[list[str]]:
    """Run a tool whose command is HOLD. The list then gets its output."""
    tool, lines = start(*argv), []
    try:
        assert "recording\n" in tool.stdout
        yield lines
    finally:
        tool.stdin.close()
        lines += tool.stdout.read().splitlines()
        status = tool.wait()
    assert status == 0


def manual_line(heading: str) -> str:
    return re.search(rf"^#+ {heading}\n.*?^    (.*?)$", MANUAL, re.M | re.S)[1]


def from_manual(heading: str):
    """The line as it stands, but it sleeps for as long as the test needs."""
    return recording("sh", "-c", f"sleep() {{ {HOLD}; }}; {manual_line(heading)}")


def parse(text: str) -> list[Event]:
    pattern = r"(\d+) +\[\d+\].*? \d+\.\d+: +(?:\w+:)?(\w+): +(.*)"
    return [
        dict(re.findall(r"(\w+)=(\S*)", fields), pid=pid, event=name)
        for pid, name, fields in re.findall(pattern, text)
    ]


def select(events: list[Event], name: str, **fields: str) -> list[Event]:
    wanted = (fields | {"event": f"zcoll_{name}"}).items()
    return [event for event in events if wanted <= event.items()]


def check_rank(events: list[Event], rank: int, pid: str, path: str) -> None:
    """What the letters "apbx" make."""
    expected = [
        {"operation": "allreduce", "bytes": "8", "algorithm": "inline", "peer": "-1"},
        {"operation": "allreduce", "algorithm": "tree", "label": "my_grads"},
        {"operation": "broadcast", "bytes": LARGE, "algorithm": "pull", "peer": "1"},
        {"operation": "allreduce", "bytes": "4" if rank else "8"},
    ]
    mine = [e for e in events if e["pid"] == pid and "collective" in e["event"]]
    assert [e["event"].split("_")[2] for e in mine] == ["begin", "end"] * 4, mine
    first = int(mine[0]["sequence"])
    for i, event in enumerate(mine):
        fields = {"rank": str(rank), "size": "2", "sequence": str(first + i // 2)}
        assert (expected[i // 2] | fields).items() <= event.items(), event
    ends = mine[1::2]
    assert [int(end["error"]) for end in ends] == [0, 0, 0, -errno.EPROTO], ends
    assert ends[0]["path"] == "shm", ends
    assert ends[2]["path"] == ("none" if rank else path), ends
    assert all(int(end["duration_ns"]) > int(end["waited_ns"]) for end in ends), ends


def check_timeline(events: list[Event], ranks: list[Process], path: str) -> None:
    pids = [str(rank.pid) for rank in ranks]
    for rank, pid in enumerate(pids):
        check_rank(events, rank, pid, path)
    begins = select(events, "collective_begin")
    assert len({event["communicator"] for event in begins}) == 1
    assert len({event["sequence"] for event in begins}) == 4
    for moment in ("message_begin", "message_end"):
        for pid, operation, peer in zip(pids, ("send", "recv"), "10", strict=True):
            fields = {"pid": pid, "operation": operation, "peer": peer, "bytes": "100"}
            assert len(select(events, moment, **fields)) == 1

    # Rank 0 is seen to give up its CPU while it waits for rank 1.
    order = [event["event"] for event in events if event["pid"] == pids[0]]
    waiting = order[order.index("zcoll_collective_begin") :]
    assert "sched_switch" in waiting[: waiting.index("zcoll_collective_end")]
    assert select(events, "region_pin", pid=pids[1], bytes=LARGE)
    assert select(events, "region_stale", pid=pids[1], bytes=LARGE)


def switches(rank: Process) -> int:
    status = Path(f"/proc/{rank.pid}/status").read_text("utf-8")
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.M)[1])


def sum_with_last_rank_late(ranks: list[Process]) -> None:
    """The others wake ten times a second in a call, and never outside one."""
    *early, late = ranks
    before = [switches(rank) for rank in early]
    tell(early, "a")
    for rank, count in zip(early, before, strict=True):
        while switches(rank) < count + 5:
            time.sleep(0.05)
    tell([late], "a")
    hear(ranks, "a")


def record(*argv: str, ranks: list[Process]) -> None:
    with recording(*argv, "sh", "-c", HOLD):
        sum_with_last_rank_late(ranks)
        run(ranks, "pbmx")


@contextmanager
def no_kernel_symbols() -> Iterator[None]:
    """No event needs them, and to read them is most of a tool's time when emulated."""
    subprocess.check_call(["mount", "--bind", "/dev/null", "/proc/kallsyms"])
    try:
        yield
    finally:
        subprocess.check_call(["umount", "/proc/kallsyms"])


def test_trace_cmd() -> None:
    wanted = ("-e", "zcoll", "-e", "sched:sched_switch")
    with job(2, "dma") as ranks:
        record("trace-cmd", "record", "--compression", "none", *wanted, ranks=ranks)
    events = parse(output("trace-cmd", "report", "-N", "-i", "trace.dat"))
    check_timeline(events, ranks, "dma")
    assert select(events, "ring_submit", opcode="copy")
    assert select(events, "dma_complete", error="0")


def test_perf() -> None:
    options = ("-o", "perf.data", "-a", "-B", "-N", "--synth=no", "--no-bpf-event")
    wanted = ("-e", "zcoll:*", "-e", "sched:sched_switch")
    with job(2, "pin") as ranks:
        record("perf", "record", "-q", *options, *wanted, ranks=ranks)
    text = output(
        "perf", "script", "-i", "perf.data", "-F", "trace:tid,cpu,time,event,trace"
    )
    check_timeline(parse(text), ranks, "pin")


def doorbells() -> str:
    stats = Path("/sys/kernel/debug/zcoll/stats").read_text("utf-8")
    return re.search(r"^doorbells (\d+)", stats, re.M)[1]


def test_histogram_of_one_rank_that_uses_no_path_of_the_module() -> None:
    before = doorbells()
    with job(1, "shm") as ranks:
        process = Path(f"/proc/{ranks[0].pid}")
        assert "/dev/zcoll" not in (process / "maps").read_text("utf-8")
        assert doorbells() == before
        with from_manual("A latency histogram") as lines:
            run(ranks, "a" * 20)
        run(ranks, "a")
        assert int(doorbells()) == int(before) + 20
        assert len(list((process / "task").iterdir())) == 1
    pattern = r"operation: allreduce *, duration_ns: ~ 2\^\d+ *} hitcount: *(\d+)"
    assert sum(map(int, re.findall(pattern, "\n".join(lines)))) == 20, lines


def test_straggler() -> None:
    with job(3, "shm") as ranks, from_manual("The straggler") as lines:
        sum_with_last_rank_late([ranks[0], ranks[2], ranks[1]])
    order = re.findall(r"rank: *(\d+) }", "\n".join(lines))
    assert order in (["1", "0", "2"], ["1", "2", "0"]), lines


@contextmanager
def module_unloaded() -> Iterator[None]:
    for name in ("zcoll_rdma", "zcoll"):
        while Path("/sys/module", name).exists() and subprocess.call(["rmmod", name]):
            time.sleep(0.1)
    try:
        yield
    finally:
        subprocess.check_call(["insmod", os.environ["MODULE_PATH"]])
        os.chmod("/dev/zcoll", 0o666)


def test_bpftrace_without_the_module() -> None:
    with module_unloaded(), job(2, "shm") as ranks:
        line = manual_line("Without the module")
        env = {"PID": str(ranks[0].pid), "LIB": f"{BUILD}/lib/libzcoll.so.0"}
        tool = start("sh", "-c", f"exec {line}", **env)
        os.set_blocking(tool.stdout.fileno(), False)
        text, deadline = "", time.monotonic() + 240

        def until(ending: str, letters: str) -> None:
            nonlocal text
            while not re.search(ending, text):
                assert tool.poll() is None and time.monotonic() < deadline, text
                run(ranks, letters)
                time.sleep(0.2)
                text += (tool.stdout.buffer.read() or b"").decode()

        try:
            until("allreduce", "a")
            run(ranks, "bx")
            until(r"error -\d+,", "")
        finally:
            # It misses a SIGINT that comes while it prints.
            tool.kill()
            tool.wait()
    pattern = r"#(\d+) rank 0: (\w+) of (\d+) bytes, (\w+) by (\w+), error (\S+),"
    *_, first, second, third = re.findall(pattern, text)
    number = int(first[0])
    assert first[1:] == ("allreduce", "8", "inline", "shm", "0"), text
    assert second == (str(number + 1), "broadcast", LARGE, "pull", "shm", "0"), text
    assert (third[0], third[5]) == (str(number + 2), str(-errno.EPROTO)), text


with no_kernel_symbols():
    tap.main(globals())
