# SPDX-License-Identifier: MIT
"""Time zcoll against MPI libraries, in pairs; print the tables and draw the plot."""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import plot
import tables
from pairings import (
    MEMORIES,
    OPERATIONS,
    SIZES,
    TARGET_RANKS,
    TARGET_SIZES,
    UNITS,
    Pairing,
    size_name,
)
from peers import ACROSS_NODES, CROWDED, PEERS

CROWDED_RANKS = [4, 8, 16]
CROWDED_SIZES = TARGET_SIZES[:-1]


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([1-9]\d*)([KMG]?)", word.upper())
        if not match:
            raise argparse.ArgumentTypeError(f"'{word}' is not a size like 8 or 4M")
        sizes.add(int(match[1]) * UNITS[match[2]])
    return sorted(sizes)


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def sides_for(args: argparse.Namespace, name: str) -> list[str]:
    if args.tcp:
        return ["malloc", "control"]
    if args.crowded:
        return ["malloc"]
    return [*MEMORIES, "control", *["baseline"] * (name == args.peers[-1])]


def measure(args: argparse.Namespace, name: str, ranks: int) -> list[Pairing]:
    peer, build = args.known[name], args.build.resolve()
    preload = [os.environ.get("LD_PRELOAD", ""), str(build / "lib" / peer.interposer)]
    # With one rank a node, the interposer would leave everything to MPI.
    direct = args.tcp or args.direct
    command = [
        *([] if direct else ["env", f"LD_PRELOAD={' '.join(preload)}"]),
        str(build / "bench" / f"versus-{peer.build}"),
        "api" if direct else "mpi",
        "rewrite" if args.time_rewrite else "call",
        str(args.seconds),
        ",".join(args.op),
        ",".join(sides_for(args, name)),
        *map(str, args.sizes),
    ]
    pairings = []
    for line in peer.run(ranks, command):
        if not line.startswith("{"):
            sys.stderr.write(line)
            continue
        pairings.append(last := Pairing(peer=name, **json.loads(line)))
        show_progress(f"{peer.title}, {ranks} ranks, {last.op}, {size_name(last.size)}")
    show_progress("")
    return pairings


def choose_peers(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    args.known = ACROSS_NODES if args.tcp else CROWDED if args.crowded else PEERS
    for name in args.peers:
        if name not in args.known:
            parser.error(f"unknown peer '{name}': choose from {', '.join(args.known)}")
    args.peers = args.peers or [
        name
        for name, peer in args.known.items()
        if (args.build / "bench" / f"versus-{peer.build}").exists()
    ]
    if not args.peers:
        parser.error("no MPI to compare with: 'make setup bench' installs them")


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("peers", nargs="*", metavar="PEER", help=f"default: {', '.join(PEERS)}")
    add("--build", type=Path, default=Path("build"), help="the build folder")
    add("--op", choices=OPERATIONS, action="append", help="may be repeated")
    add("--sizes", type=parse_sizes, help="such as 8,64K,4M")
    add("--ranks", type=int, action="append", help="at most one for each core")
    add("--seconds", type=float, default=0.15, help="timed in each pairing")
    add("--time-rewrite", action="store_true", help="time the input's rewrite too")
    add("--direct", action="store_true", help="call the library, not the interposer")
    add("--json", action="store_true", help="print the pairings, not the tables")
    add("--plot", type=Path, help="write an SVG file")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--tcp", action="store_true", help="between two network namespaces")
    where("--crowded", action="store_true", help="many ranks on two cores")
    args = parser.parse_args()
    choose_peers(parser, args)
    if args.ranks and len(args.ranks) > 1 and not args.crowded:
        parser.error("--ranks may be repeated only with --crowded")
    if args.plot and (args.tcp or args.crowded):
        parser.error("--plot draws neither --tcp nor --crowded")
    args.op = args.op or OPERATIONS[: 1 if args.tcp or args.crowded else None]
    args.ranks = args.ranks or (CROWDED_RANKS if args.crowded else [TARGET_RANKS])
    args.sizes = args.sizes or (
        TARGET_SIZES if args.tcp else CROWDED_SIZES if args.crowded else SIZES
    )
    return args


def report(args: argparse.Namespace, pairings: list[Pairing]) -> None:
    tables.print_heading(args.time_rewrite)
    print(f"Peers: {'; '.join(args.known[name].title for name in args.peers)}.")
    if args.crowded:
        tables.print_crowded(pairings)
    else:
        all_peers = set(args.peers) == set(args.known)
        tables.print_versus(pairings, all_peers and not args.time_rewrite)


def main() -> None:
    args = parse_args()
    try:
        pairings = [
            pairing
            for ranks in args.ranks
            for name in args.peers
            for pairing in measure(args, name, ranks)
        ]
        if args.json:
            print(json.dumps([asdict(p) for p in pairings], indent=2))
        else:
            report(args, pairings)
        if args.plot:
            args.plot.write_text(plot.draw(pairings), "utf-8")
            print(f"The plot is in {args.plot}.", file=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
