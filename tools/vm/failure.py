# SPDX-License-Identifier: MIT
"""How a run fails, and how it says so."""

import shutil
import sys

TIMED_OUT, FAILED = 124, 125


class Failure(Exception):
    def __init__(self, message: str, status: int = FAILED) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    for line in message.splitlines():
        print(f"vm: {line}", file=sys.stderr)


def program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        raise Failure(f"{name} is missing: run 'make setup'")
    return path
