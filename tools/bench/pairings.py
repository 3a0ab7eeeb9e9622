# SPDX-License-Identifier: MIT
"""What versus.c measures, and the targets that it is held to."""

from collections.abc import Iterable
from dataclasses import dataclass

OPERATIONS = ["allreduce", "broadcast", "allgather", "reduce_scatter", "alltoall"]
MEMORIES = ["zcoll_alloc", "malloc"]
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}

# Means are over these. The sizes between them show that no threshold is a cliff.
TARGET_SIZES = [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
SIZES = sorted([*TARGET_SIZES, 64, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20])
TARGET_RANKS = 2
TCP_TARGET = 1.2

# A peer against itself should read 1; further off than this, the run is noise.
CONTROL_TOLERANCE = 1.1
# On malloc memory, a ratio this close below 1 is level.
NOISE = 0.95


@dataclass(frozen=True)
class Pairing:
    """A line from versus.c. A ratio is the time of `against` over that of `side`."""

    peer: str
    op: str
    ranks: int
    size: int
    side: str
    against: str
    seconds: float
    peer_seconds: float
    ratio: float
    ratio_low: float
    ratio_high: float
    pairs: int
    paths: list[str]


def mean_target(op: str, memory: str) -> float:
    library, heap = (1.7, 1.4) if op == "allreduce" else (1.5, 1.15)
    return heap if memory == "malloc" else library


def baseline_target(size: int) -> float:
    return 1.25 if size == 8 else 1.1


def is_behind(pairing: Pairing) -> bool:
    return pairing.ratio < NOISE if pairing.side == "malloc" else pairing.ratio <= 1


def lowest_by_size(pairings: Iterable[Pairing]) -> list[Pairing]:
    """At each size, the lowest ratio: times from separate runs do not compare."""
    by_ratio = sorted(pairings, key=lambda p: -p.ratio)
    return sorted({p.size: p for p in by_ratio}.values(), key=lambda p: p.size)


def against_fastest(pairings: list[Pairing], op: str, side: str) -> list[Pairing]:
    return lowest_by_size(
        p for p in pairings if (p.op, p.side, p.against) == (op, side, "MPI")
    )


def size_name(size: int) -> str:
    unit = next(unit for unit, scale in UNITS.items() if size % scale == 0)
    return f"{size // UNITS[unit]} {unit}{'iB' if unit else 'B'}"
