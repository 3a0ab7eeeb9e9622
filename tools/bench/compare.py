# SPDX-License-Identifier: MIT
"""Time zcoll against MPI libraries, in pairs, and print the table."""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from peers import ACROSS_NODES, PEERS

OPERATIONS = ["allreduce", "broadcast", "allgather", "reduce_scatter", "alltoall"]
UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10, "": 1}

# The targets hold for this case alone.
TARGETS = {"zcoll_alloc": 1.5, "malloc": 1.25}
TARGET_SIZES = [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
TARGET_RANKS = 2
TCP_TARGET = 1.2

# A peer against itself should read 1; further off than this, the run is noise.
CONTROL_TOLERANCE = 1.1


@dataclass(frozen=True)
class Pairing:
    """One side against one peer at one size: a line from versus.c."""

    peer: str
    side: str
    size: int
    seconds: float
    peer_seconds: float
    ratio: float
    ratio_low: float
    ratio_high: float
    pairs: int
    paths: list[str]


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([1-9]\d*)([KMG]?)", word.upper())
        if not match:
            raise argparse.ArgumentTypeError(f"'{word}' is not a size like 8 or 4M")
        sizes.add(int(match[1]) * UNITS[match[2]])
    return sorted(sizes)


def size_name(size: int) -> str:
    unit = next(unit for unit, scale in UNITS.items() if size % scale == 0)
    return f"{size // UNITS[unit]} {unit}{'iB' if unit else 'B'}"


def measure(args: argparse.Namespace, peer: str) -> list[Pairing]:
    command = [
        str(args.build.resolve() / "bench" / f"versus-{peer}"),
        args.op,
        str(args.seconds),
        "rewrite" if args.time_rewrite else "call",
        *map(str, args.sizes),
    ]
    pairings = []
    for line in (ACROSS_NODES if args.tcp else PEERS)[peer].run(args.ranks, command):
        if not line.startswith("{"):
            sys.stderr.write(line)
            continue
        pairings.append(Pairing(peer=peer, **json.loads(line)))
        show_progress(f"{PEERS[peer].title}, {size_name(pairings[-1].size)}")
    show_progress("")
    return pairings


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def against_faster_peer(pairings: list[Pairing], side: str) -> list[Pairing]:
    """At each size, the lowest ratio: times from separate runs do not compare."""
    own = [p for p in pairings if p.side == side]
    return [
        min((p for p in own if p.size == size), key=lambda p: p.ratio)
        for size in sorted({p.size for p in own})
    ]


def verdict(args: argparse.Namespace, worst: list[Pairing]) -> str:
    applies = (
        (args.op, args.sizes, args.ranks) == ("allreduce", TARGET_SIZES, TARGET_RANKS)
        and not args.time_rewrite
        and (args.tcp or set(args.peers) == set(PEERS))
    )
    if not applies:
        return "no target for these options and peers"
    if any("pin" in p.paths for p in worst):
        return "no target with the module loaded"
    target = TCP_TARGET if args.tcp else TARGETS[worst[0].side]
    met = geometric_mean(p.ratio for p in worst) >= target
    if args.tcp:
        level = all(p.ratio >= 1 for p in worst)
        return f"target {target}x and level at each size: " + (
            "met" if met and level else "NOT MET"
        )
    return f"target {target}x: {'met' if met else 'NOT MET'}"


def print_side(args: argparse.Namespace, pairings: list[Pairing], side: str) -> None:
    cells = {(p.peer, p.size): p for p in pairings if p.side == side}
    worst = against_faster_peer(pairings, side)

    print(f"\nzcoll on {side} memory")
    heads = (f"{PEERS[peer].title:>12}{'zcoll':>10}{'ratio':>7}" for peer in args.peers)
    print(f"{'size':>9}{''.join(heads)}  against the faster (quartiles)  path")
    for low in worst:
        row = "".join(
            f"{p.peer_seconds * 1e6:12.2f}{p.seconds * 1e6:10.2f}{p.ratio:7.2f}"
            for p in (cells[peer, low.size] for peer in args.peers)
        )
        spread = f"({low.ratio_low:.2f} to {low.ratio_high:.2f})"
        print(
            f"{size_name(low.size):>9}{row}{low.ratio:14.2f}x {spread:<17} "
            + "+".join(low.paths)
        )
    mean = geometric_mean(p.ratio for p in worst)
    print(f"geometric mean against the faster: {mean:.2f}x; {verdict(args, worst)}")


def print_table(args: argparse.Namespace, pairings: list[Pairing]) -> None:
    where = " in two namespaces" if args.tcp else ""
    timed = "rewriting the input, the call" if args.time_rewrite else "the call"
    print(f"fp32 {args.op}, {args.ranks} ranks{where}, validated; MPI on malloc memory")
    print(f"Median microseconds for {timed} and reading the output.")
    print("A ratio is MPI's time over zcoll's: the median of paired batches.")
    for side in ["malloc"] if args.tcp else TARGETS:
        print_side(args, pairings, side)

    print("\ncontrol: each peer against itself, by size")
    for peer in args.peers:
        ratios = [p.ratio for p in pairings if (p.peer, p.side) == (peer, "control")]
        noisy = any(max(r, 1 / r) > CONTROL_TOLERANCE for r in ratios)
        print(
            f"{PEERS[peer].title:>9}"
            + "".join(f"{r:7.2f}" for r in ratios)
            + ("  too noisy: run it again on a quiet machine" if noisy else "")
        )


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("peers", nargs="*", metavar="PEER", help=" or ".join(PEERS))
    add("--build", type=Path, default=Path("build"), help="the build folder")
    add("--op", choices=OPERATIONS, default="allreduce")
    add("--sizes", type=parse_sizes, default=TARGET_SIZES, help="such as 8,64K,4M")
    add("--ranks", type=int, default=TARGET_RANKS, help="at most one for each core")
    add("--seconds", type=float, default=0.6, help="timed in each pairing")
    add("--time-rewrite", action="store_true", help="time the input's rewrite too")
    add("--tcp", action="store_true", help="between two network namespaces")
    add("--json", action="store_true", help="print the pairings, not the table")
    args = parser.parse_args()
    if not args.peers:
        parser.error("no MPI to compare with: 'make setup' installs them")
    for peer in args.peers:
        if peer not in PEERS:
            parser.error(f"unknown peer '{peer}': choose from {', '.join(PEERS)}")
    return args


def main() -> None:
    args = parse_args()
    try:
        pairings = [p for peer in args.peers for p in measure(args, peer)]
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
    if args.json:
        print(json.dumps([asdict(p) for p in pairings], indent=2))
    else:
        print_table(args, pairings)


if __name__ == "__main__":
    main()
