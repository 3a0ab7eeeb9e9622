# SPDX-License-Identifier: MIT
"""What the profiler's tests share. Each runs in an empty folder of its own."""

import contextlib
import functools
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[2] / "harness"))

import harness  # noqa: E402

SUBJECT = harness.BUILD / "selftests/tools/zcoll/trace/subject"
TRACE = [harness.ZCOLL, "trace", "-o", "t.json"]
REPORT = [harness.ZCOLL, "report"]


def record(ranks, *scene, options=(), **settings):
    """Trace a scene of subject.c into t.json, and return the tool's stderr."""
    job = [*harness.ranks(ranks), SUBJECT, *scene]
    return harness.run(*TRACE, *options, "--", *job, **settings)[1]


def events(path="t.json"):
    return json.loads(Path(path).read_text("utf-8"))["traceEvents"]


def operations(path="t.json"):
    return [event for event in events(path) if event.get("cat") == "zcoll"]


def processes():
    return [event["args"] for event in events() if event["name"] == "zcoll_rank"]


def report(path="t.json"):
    return json.loads(harness.run(*REPORT, "--json", path)[0])


def check_aligned(collectives):
    """Within the stated errors, no rank left a collective before all had entered."""
    error, meetings = sum(rank["clock_error_us"] for rank in processes()), {}
    for call in operations():
        meetings.setdefault(call["args"]["seq"], []).append(call)
    assert error < 1e6 and len(meetings) == collectives
    for calls in meetings.values():
        entered = max(call["ts"] for call in calls)
        assert all(call["ts"] + call["dur"] >= entered - error for call in calls)


def need_namespaces(*options):
    """The command that runs another in such namespaces."""
    unshare = ["unshare", "--user", "--map-root-user", *options]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        raise harness.Skip(f"unshare {' '.join(options)} is not allowed")
    return unshare


def write_part(path, rank, size, calls, clock=0, major=1):
    """A part of version 1. Calls are (comm, sequence, begin_ns, end_ns, label)."""
    header = (b"zcollprt", major, 0, 136, 0, rank, size, clock, calls[0][2], 0, 1, b"n")
    with open(path, "wb") as part:
        part.write(struct.pack("8sHHIQiiQQQQ72s", *header))
        for comm, sequence, begin, end, label in calls:
            texts = b"allreduce\0inline\0\0" + label + b"\0"
            texts += bytes(-len(texts) % 8)
            fields = (begin, end, 0, 0, 0, comm, sequence, 8, rank, size, -1, 0)
            part.write(struct.pack("IHHQQQiiQQQiiiI", 80 + len(texts), 1, 80, *fields))
            part.write(texts)


def in_folder(test):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        test()


def main(names, runner=harness.main):
    runner({k: functools.partial(in_folder, v) for k, v in names.items()})
