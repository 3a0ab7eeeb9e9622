# SPDX-License-Identifier: MIT
"""What one guest prints, and what became of it."""

import os
import re
import sys

from failure import say
from qemu import ERR, OUT, Qemu

KERNEL_REPORT = re.compile(
    r"^\[[ \d.]+\] (WARNING:|BUG:|INFO:|Oops|UBSAN:|KASAN:|kernel BUG|Kernel panic"
    r"|watchdog: BUG:|rcu: INFO:|DMA-API:|faults: vmalloc error"
    r"|kmemleak: (?!\d+ new|Cannot allocate a scan area))",
    re.MULTILINE,
)


class Output:
    """A guest's stdout or stderr. With a prefix, even "", it passes whole lines."""

    def __init__(self, fd: int, prefix: str | None) -> None:
        self.fd, self.prefix = fd, prefix
        self.received = 0
        self.held = bytearray()

    def add(self, data: bytes) -> None:
        self.received += len(data)
        if self.prefix is None:
            self.write(data)
            return
        self.held += data
        if b"\n" in data:
            *lines, self.held = self.held.split(b"\n")
            self.write(b"".join(self.prefix.encode() + line + b"\n" for line in lines))

    def flush(self) -> None:
        if self.held:
            self.write(f"{self.prefix}".encode() + self.held + b"\n")
            self.held.clear()

    def write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self.fd, data) :]


class Guest:
    """./init describes the verdict's lines."""

    def __init__(self, qemu: Qemu, name: str, prefix: str | None) -> None:
        self.qemu = qemu
        self.name = name  # starts each message about it
        self.outputs = {
            OUT: Output(sys.stdout.fileno(), prefix),
            ERR: Output(sys.stderr.fileno(), prefix),
        }
        self.verdict = b""
        self.killed = False  # at its own request
        self.gone = False
        self.cut = False
        self.waits_in: str | None = None

    def lines(self, word: str) -> list[str]:
        text = self.verdict.decode(errors="replace")
        return re.findall(rf"^{word} (.*)\n", text, re.MULTILINE)

    def running(self) -> bool:
        return not self.killed and not self.lines("exit")

    def finished(self) -> bool:
        if self.killed:
            return self.gone
        counts = f"{self.outputs[OUT].received} {self.outputs[ERR].received}"
        return self.lines("done") == [counts]

    def status(self) -> int:
        ended = self.lines("exit")
        return int(ended[0]) if ended and not self.killed else 0

    def problems(self, show_log: bool) -> list[str]:
        """Once it is stopped. Shows the console's log if that may explain them."""
        log = self.qemu.log()
        problems = self.lines("fail")
        if KERNEL_REPORT.search(log):
            problems.append("the kernel reported a fault")
        if self.gone and not self.killed:
            problems.append("the guest died")
        if problems or show_log or not self.finished():
            for line in log.splitlines():
                say(self.name + line)
        return [self.name + problem for problem in problems]
