#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs job.c at growing shapes, prints what a rank costs, and judges its growth.

Documentation/internals/scaling.md has the rule and the reasons for it.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ.get("BUILD_DIR", "build"))
KIB = 1024

# Where reach doubles and the job quadruples, a figure may triple.
MARGIN = 1.5
# For each figure that is judged: so much for each unit of a shape's reach passes.
FLOORS = {
    "descriptors": 2,
    "memory": 4 * KIB,
    "heap": 4 * KIB,
    "messages": 4,
    "socket_calls": 4,
    "system_calls": 8,
}
BYTES = ("memory", "heap")
HELD = ("descriptors", *BYTES)
WHO = ("median", "busiest")
# Bytes that may follow the job's size, for each rank: a communicator's tables, and
# from the first uneven call on, the library's form of that call's arrays.
TABLE_BYTES = 64
ARGUMENT_BYTES = 256
TITLES = {
    "descriptors": "Descriptors, the most at once since before init",
    "memory": "Memory gained since before init, KiB",
    "heap": "Heap allocated since before init, KiB",
    "messages": "Messages sent and received",
    "socket_calls": "Writes and reads of sockets",
    "system_calls": "System calls, but for waiting",
    "waiting_calls": "System calls for waiting, which are not judged",
}


class Shape(NamedTuple):
    nodes: int
    each: int

    @property
    def size(self) -> int:
        return self.nodes * self.each

    @property
    def reach(self) -> int:
        """Ranks a node plus nodes."""
        return self.nodes + self.each

    def __str__(self) -> str:
        return f"{self.nodes}x{self.each}"


class Cell(NamedTuple):
    median: int
    busiest: int
    rank: int


# By figure, then by phase.
Figures = dict[str, dict[str, Cell]]
Runs = dict[Shape, Figures]


def shape_of(text: str) -> Shape:
    if not re.fullmatch(r"\d+x\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not NODESxRANKS, such as 8x8")
    return Shape(*map(int, text.split("x")))


def parse(text: str) -> Figures:
    figures: Figures = {}
    for line in text.splitlines():
        phase, figure, *numbers = line.split("\t")
        figures.setdefault(figure, {})[phase] = Cell(*map(int, numbers))
    return figures


def run(shape: Shape, log: Path) -> None:
    print(f"{shape.size} ranks on {shape.nodes} nodes: ", end="", flush=True)
    start = time.monotonic()
    command = [BUILD / "selftests/scale/job", str(shape.nodes), str(shape.each)]
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as out:
        status = subprocess.run(command, stdout=out, check=False).returncode
    if status:
        report = [line for line in log.read_text().splitlines() if line[:1] == "#"]
        sys.exit("\n".join([*report[:20], f"the job failed: see {log}"]))
    print(f"all results right, in {time.monotonic() - start:.0f} s")


def in_units(figure: str, value: float) -> str:
    return f"{value / KIB if figure in BYTES else value:.0f}"


def print_table(runs: Runs, figure: str) -> None:
    print(f"\n{TITLES[figure]}\n{'median (busiest)':28}", end="")
    print("".join(f"{shape!s:>17}" for shape in runs))
    for phase in next(iter(runs.values()))[figure]:
        cells = [figures[figure][phase] for figures in runs.values()]
        texts = [
            f"{in_units(figure, cell.median)} ({in_units(figure, cell.busiest)})"
            for cell in cells
        ]
        print(f"{phase:28}" + "".join(f"{text:>17}" for text in texts))


def bytes_per_job_rank(runs: Runs, phase: str, who: str) -> float:
    """The c of heap = a + b * reach + c * size, through the three largest shapes."""
    heaps, sizes = [], []
    for small, large in pairwise(list(runs)[-3:]):
        before, after = (getattr(runs[at]["heap"][phase], who) for at in (small, large))
        heaps.append((after - before) / (large.reach - small.reach))
        sizes.append((large.size - small.size) / (large.reach - small.reach))
    return float((heaps[1] - heaps[0]) / (sizes[1] - sizes[0]))


def print_job_part(runs: Runs) -> None:
    print("\nThe part of that heap which follows the job's size, bytes for each rank")
    for phase in ("init", "alltoallv, small"):
        try:
            median, busiest = (bytes_per_job_rank(runs, phase, who) for who in WHO)
        except ZeroDivisionError:
            print(f"{phase:28}these shapes cannot tell")
        else:
            print(f"{phase:28}{median:.0f} ({busiest:.0f})")


def excesses(runs: Runs) -> Iterator[str]:
    """A line for each figure that grows too fast from one shape to the next."""
    for (small, large), figure, who in product(pairwise(runs), FLOORS, WHO):
        failed = False
        for phase, cell in runs[large].get(figure, {}).items():
            before = getattr(runs[small][figure][phase], who)
            after = getattr(cell, who)
            most = large.reach * max(MARGIN * before / small.reach, FLOORS[figure])
            if figure in BYTES:
                most += large.size * (TABLE_BYTES + ARGUMENT_BYTES * (phase != "init"))
            # What a rank holds stays from phase to phase: name only the first.
            if after > most and not (failed and figure in HELD):
                rank = f", {cell.rank}," if who == "busiest" else ""
                yield (
                    f"{figure} of the {who} rank{rank} in '{phase}': "
                    f"{in_units(figure, before)} at {small}, "
                    f"{in_units(figure, after)} at {large}, "
                    f"where {in_units(figure, most)} would pass"
                )
            failed = after > most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [Shape(8, 8), Shape(16, 16), Shape(32, 32)]
    parser.add_argument("shapes", nargs="*", type=shape_of, default=usual)
    parser.add_argument("--logs", type=Path, default=BUILD / "scale")
    parser.add_argument("--again", action="store_true", help="only read the logs")
    args = parser.parse_args()

    runs: Runs = {}
    for shape in sorted(set(args.shapes), key=lambda shape: shape.size):
        log = args.logs / f"{shape}.tsv"
        if not args.again:
            run(shape, log)
        runs[shape] = parse(log.read_text())
    counted = [name for name in TITLES if all(name in each for each in runs.values())]
    for figure in counted:
        print_table(runs, figure)
        if figure == "heap" and len(runs) >= 3:
            print_job_part(runs)
    print()
    faults = list(excesses(runs))
    if len(counted) < len(TITLES):
        faults.append("system calls were not counted: that takes root")
    for fault in faults:
        print(f"FAIL: {fault}")
    if not faults and len(runs) > 1:
        print("No figure grows faster than ranks a node plus nodes.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
