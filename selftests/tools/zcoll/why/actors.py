# SPDX-License-Identifier: MIT
"""Ranks that do as they are told (actor.c), and zcoll why's view of them."""

import json
import os
import re
import signal
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[2] / "harness"))

import harness  # noqa: E402

PROGRAMS = harness.BUILD / "selftests/tools/zcoll/why"
WHY = [harness.ZCOLL, "why", "--after", "0.1"]
SECONDS = r"[\d.]+ s"


class Rank:
    def __init__(self, *argv: object, env: dict[str, str] | None = None) -> None:
        self.process = harness.start(*argv, env=env, errors="surrogateescape")
        self.pid: int = self.process.pid

    def tell(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def answer(self) -> str:
        return str(self.process.stdout.readline()).rstrip("\n")

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)


def tell(ranks: Sequence[Rank], line: str) -> None:
    for rank in ranks:
        rank.tell(line)


def succeed(ranks: Sequence[Rank]) -> None:
    assert (said := [rank.answer() for rank in ranks]) == ["ok"] * len(ranks), said


def do(ranks: Sequence[Rank], *lines: str) -> None:
    for line in lines:
        tell(ranks, line)
        succeed(ranks)


def cast(prefixes: Sequence[Sequence[object]], root: str = "") -> list[Rank]:
    """A rank for each command that one is to be started under."""
    env = {"ZCOLL_ROOT": root or f"@{uuid.uuid4()}", "ZCOLL_SIZE": str(len(prefixes))}
    return [
        Rank(*prefix, PROGRAMS / "actor", env=env | {"ZCOLL_RANK": str(number)})
        for number, prefix in enumerate(prefixes)
    ]


def job(size: int, name: str = "grads") -> list[Rank]:
    ranks = cast([[]] * size)
    do(ranks, f"init 0 0 {name}")
    return ranks


def says(
    target: object, *patterns: str, status: int = 1, prefix: Sequence[object] = ()
) -> str:
    """Wait until zcoll why matches all the patterns, and return its text."""
    out = ""

    def matches() -> bool:
        nonlocal out
        process = harness.start(*prefix, *WHY, *([target] if target else []))
        out, err = process.communicate()
        assert not err and process.returncode in (0, 1, 3), (process.returncode, err)
        found = all(re.search(pattern, out, re.M) for pattern in patterns)
        return found and process.returncode == status

    try:
        harness.wait_until(matches, 20)
    except AssertionError as error:
        raise AssertionError(f"wanted {patterns} and {status}, got:\n{out}") from error
    return out


def report(target: object, status: int = 1) -> Any:
    return json.loads(harness.run(*WHY, "--json", target, status=status)[0])


def pid(ranks: Sequence[Rank], number: int) -> str:
    """A pattern for how a rank is named."""
    return rf"rank {number} \(pid {ranks[number].pid}\)"
