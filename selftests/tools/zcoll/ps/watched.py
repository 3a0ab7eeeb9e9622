# SPDX-License-Identifier: MIT
"""Jobs to look at, and zcoll ps's word on them. Other jobs may be running too."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[3] / "harness"))

import harness  # noqa: E402
from harness import ZCOLL  # noqa: E402

Json = dict[str, Any]
Process = subprocess.Popen[str]
MIB = 1 << 20


def as_user(uid: int) -> list[str]:
    """It can still reach the build, wherever that is, but no other's /proc/PID/fd."""
    harness.need("setpriv")
    if os.getuid() or len(Path("/proc/self/uid_map").read_text().split()[2]) < 5:
        raise harness.Skip("there is only one user here")
    keep = "+dac_override"
    return ["setpriv", f"--reuid={uid}", f"--inh-caps={keep}", f"--ambient-caps={keep}"]


def read_line(process: Process) -> str:
    assert process.stdout and process.stderr
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line


class Job:
    """Two ranks of job.c."""

    def __init__(self, name: str, *wrapper: str, **settings: str) -> None:
        program = harness.BUILD / "selftests/tools/zcoll/ps/job"
        env = {"ZCOLL_PATHS": "map", "ZCOLL_TIMEOUT": "60"} | settings
        self.process = harness.start(
            *wrapper, *harness.ranks(2), program, name, env=env
        )
        read_line(self.process)

    def tell(self, order: str) -> None:
        self.process.stdin.write(order)
        self.process.stdin.flush()
        if order != "g":
            read_line(self.process)

    def end(self) -> None:
        harness.finish(self.process)


def unique(word: str) -> str:
    return f"{word}-{os.getpid()}"


def ps(*wrapper: str) -> Json:
    out, err = harness.run(*wrapper, ZCOLL, "ps", "--json", "-i", "0.01")
    assert not err, err
    return json.loads(out)


def named(sample: Json, name: str) -> list[Json]:
    return [
        process
        for process in sample["processes"]
        if name in [comm["name"] for comm in process["communicators"]]
    ]


def follow() -> Process:
    return harness.start(ZCOLL, "ps", "--follow", "--json", "-i", "0.05")


def next_event(follower: Process, **wanted: object) -> Json:
    while True:
        event = json.loads(read_line(follower))
        if wanted.items() <= event.items():
            return event
