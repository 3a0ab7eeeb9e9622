# SPDX-License-Identifier: MIT
"""What the programs measure, the file that keeps it, and what follows from it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean

from placement import BenchError

MAIN_OPERATIONS = ["allreduce", "broadcast", "allgather", "reduce_scatter", "alltoall"]
OTHER_OPERATIONS = ["reduce", "gather", "scatter", "iallreduce", "send_recv", "barrier"]
OPERATIONS = MAIN_OPERATIONS + OTHER_OPERATIONS
PROGRAMS = ["cg", "fft", "decode"]
MEMORIES = ["zcoll_alloc", "malloc"]
DATA = ["fresh", "unchanged"]
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}

# Means are over these. The sizes between them show that no threshold is a cliff.
TARGET_SIZES = [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
ALL_SIZES = sorted([*TARGET_SIZES, 64, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20])


@dataclass(frozen=True)
class Timing:
    """A ratio is the peer's time over that of the side paired with it."""

    peer: str
    seconds: float
    peer_seconds: float
    ratio: float
    ratio_low: float
    ratio_high: float
    pairs: int


@dataclass(frozen=True)
class Pairing(Timing):
    """A line from versus.c. Its side is a memory, "control" or a bare loop."""

    op: str
    size: int
    data: str
    side: str
    paths: list[str]


@dataclass(frozen=True)
class Program(Timing):
    """A line from apps.c. A share is the part of the time spent in collectives."""

    name: str
    share: float
    peer_share: float


@dataclass
class Run:
    """All that was timed on one placement. Peers go by their titles."""

    where: str
    kind: str
    ranks: int
    nodes: int
    peers: list[str]
    skipped: dict[str, str]
    time_rewrite: bool = False
    pairings: list[Pairing] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)

    def cells(self, ops: Iterable[str], data: str, memory: str) -> list[Pairing]:
        """Each over its fastest peer: that with the lowest ratio.

        Times from separate jobs do not compare.
        """
        found = []
        for op in ops:
            rows = [
                p for p in self.pairings if (p.op, p.data, p.side) == (op, data, memory)
            ]
            lowest = {p.size: p for p in sorted(rows, key=lambda p: -p.ratio)}
            found += [lowest[size] for size in sorted(lowest)]
        return found

    def best_loop(self, cell: Pairing) -> tuple[str, float] | None:
        """The best bare loop for the cell's memory, and zcoll's time over its time."""
        same = [
            p
            for p in self.pairings
            if (p.op, p.size, p.data) == (cell.op, cell.size, cell.data)
        ]
        loops = [
            p
            for p in same
            if p.side not in (*MEMORIES, "control")
            and not (cell.side == "malloc" and p.side.startswith("mapped"))
        ]
        if not loops:
            return None
        best = max(loops, key=lambda p: p.ratio)
        beside = next(p for p in same if (p.peer, p.side) == (best.peer, cell.side))
        return best.side, best.ratio / beside.ratio

    def mean(
        self, ops: list[str], data: str, memory: str, bare: bool = False
    ) -> float | None:
        """zcoll's over the fastest peers, or the bare loops'. None if a cell lacks."""
        ratios = []
        for cell in self.cells(ops, data, memory):
            loop = self.best_loop(cell) if bare else ("", 1.0)
            if loop and cell.size in TARGET_SIZES:
                ratios.append(cell.ratio * loop[1])
        whole = len(ratios) == len(ops) * len(TARGET_SIZES)
        return geometric_mean(ratios) if whole else None


def save(runs: list[Run], path: Path) -> None:
    path.write_text(json.dumps([asdict(run) for run in runs], indent=1), "utf-8")


def load(path: Path) -> list[Run]:
    try:
        return [
            Run(
                **run
                | {
                    "pairings": [Pairing(**p) for p in run["pairings"]],
                    "programs": [Program(**p) for p in run["programs"]],
                }
            )
            for run in json.loads(path.read_text("utf-8"))
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise BenchError(f"{path} is not from compare.py: {error}") from None


def size_name(size: int) -> str:
    unit = next(u for u, scale in UNITS.items() if (size or 1) % scale == 0)
    return f"{size // UNITS[unit]} {unit}{'iB' if unit else 'B'}"
