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
    TARGET_SIZES,
    UNITS,
    Pairing,
    size_name,
)
from peers import PEERS, SUITED, in_namespaces
from placement import BenchError, Placement, bound, parse_hosts

CROWDED_RANKS = [4, 8, 16]
TCP_RANKS = [2, 4]
CROWDED_SIZES = TARGET_SIZES[:-1]


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([1-9]\d*)([KMG]?)", word.upper())
        if not match:
            raise argparse.ArgumentTypeError(f"'{word}' is not a size like 8 or 4M")
        sizes.add(int(match[1]) * UNITS[match[2]])
    return sorted(sizes)


def parse_ranks(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number from 2 up")
    return int(text)


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def sides_for(args: argparse.Namespace, name: str) -> list[str]:
    if args.tcp:
        return ["malloc", "control"]
    if args.crowded:
        return ["malloc"]
    return [*MEMORIES, "control", *["baseline"] * (name == args.peers[-1])]


def measure(
    args: argparse.Namespace, name: str, placement: Placement, sizes: list[int]
) -> list[Pairing]:
    peer, build, ranks = PEERS[name], args.build.resolve(), placement.ranks
    preload = [os.environ.get("LD_PRELOAD", ""), str(build / "lib" / peer.adapter)]
    # Across nodes, the adapter would leave most calls to MPI.
    direct = placement.nodes > 1 or args.direct
    command = [
        *([] if direct else ["env", f"LD_PRELOAD={' '.join(preload)}"]),
        str(build / "bench" / f"versus-{peer.build}"),
        "net" if placement.nodes > 1 else "api" if direct else "mpi",
        "rewrite" if args.time_rewrite else "call",
        str(args.seconds),
        ",".join(args.op),
        ",".join(sides_for(args, name)),
        *map(str, sizes),
    ]
    pairings = []
    for line in peer.run(placement, command):
        if not line.startswith("{"):
            sys.stderr.write(line)
            continue
        pairings.append(last := Pairing(peer=name, **json.loads(line)))
        show_progress(f"{peer.title}, {ranks} ranks, {last.op}, {size_name(last.size)}")
    show_progress("")
    return pairings


def choose_placements(args: argparse.Namespace) -> list[Placement]:
    if args.tcp:
        return [in_namespaces(ranks) for ranks in args.ranks or TCP_RANKS]
    if args.crowded:
        return [Placement(n, kind="crowded") for n in args.ranks or CROWDED_RANKS]
    hosts = parse_hosts(args.hosts) if args.hosts else ()
    return [bound(ranks, hosts, args.rsh) for ranks in args.ranks or [None]]


def choose_peers(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    suited = SUITED[
        "namespaces" if args.tcp else "crowded" if args.crowded else "bound"
    ]
    for name in args.peers:
        if name not in suited:
            parser.error(f"unknown peer '{name}': choose from {', '.join(suited)}")
    args.peers = args.peers or [
        name
        for name in suited
        if (args.build / "bench" / f"versus-{PEERS[name].build}").exists()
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
    add("--ranks", type=parse_ranks, action="append", help="in all; may be repeated")
    add("--rsh", help="the program that reaches a host, in place of ssh")
    add("--seconds", type=float, default=0.15, help="timed in each pairing")
    add("--time-rewrite", action="store_true", help="time the input's rewrite too")
    add("--direct", action="store_true", help="call the library, not the interposer")
    add("--json", action="store_true", help="print the pairings, not the tables")
    add("--plot", type=Path, help="write an SVG file")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--hosts", help="such as a,b, or a file; default: Slurm's, or this one")
    where("--tcp", action="store_true", help="between two network namespaces")
    where("--crowded", action="store_true", help="many ranks on two cores")
    args = parser.parse_args()
    choose_peers(parser, args)
    if args.plot and (args.tcp or args.crowded):
        parser.error("--plot draws neither --tcp nor --crowded")
    args.op = args.op or OPERATIONS[: 1 if args.tcp or args.crowded else None]
    args.sizes = args.sizes or (
        TARGET_SIZES if args.tcp else CROWDED_SIZES if args.crowded else SIZES
    )
    return args


def compare(args: argparse.Namespace, placement: Placement) -> list[Pairing]:
    # A launcher that fails should do so before anything has been timed.
    survey = [PEERS[name].survey(placement) for name in args.peers][0]
    sizes = [size for size in args.sizes if size <= survey.largest_size]
    if left_out := ", ".join(map(size_name, args.sizes[len(sizes) :])):
        if not sizes:
            raise BenchError(f"a node has too little memory for {left_out}")
        print(f"Left out for lack of memory: {left_out}.", file=sys.stderr)
    pairings = [p for name in args.peers for p in measure(args, name, placement, sizes)]
    if args.json:
        return pairings
    print(f"\n{survey}.")
    tables.print_heading(args.time_rewrite)
    print(f"Peers: {'; '.join(PEERS[name].title for name in args.peers)}.")
    if args.crowded:
        tables.print_crowded(pairings)
    else:
        all_peers = set(args.peers) == set(SUITED[placement.kind])
        judged = all_peers and not args.time_rewrite
        tables.print_versus(pairings, judged and (args.tcp or placement.nodes == 1))
    return pairings


def main() -> None:
    args = parse_args()
    try:
        runs = [compare(args, placement) for placement in choose_placements(args)]
        if args.json:
            print(json.dumps([asdict(p) for run in runs for p in run], indent=2))
        if args.plot:
            args.plot.write_text(plot.draw(runs[0]), "utf-8")
            print(f"The plot is in {args.plot}.", file=sys.stderr)
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
