# SPDX-License-Identifier: MIT
"""Time zcoll against MPI libraries, in pairs; print and save the results."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cells
import plot
import tables
from pairings import (
    ALL_SIZES,
    DATA,
    MEMORIES,
    OPERATIONS,
    PROGRAMS,
    TARGET_SIZES,
    UNITS,
    Pairing,
    Program,
    Run,
    save,
    size_name,
)
from peers import OFI_PEERS, PEERS, SUITED, Peer, in_namespaces
from placement import BenchError, Placement, bound, parse_hosts

CROWDED_RANKS = [4, 8, 16]
TCP_RANKS = [2, 4]
# Where ranks share cores or use TCP, a cell needs this many times as long.
SLOW_PLACEMENT = 6
# And so does a whole program.
SLOW_PROGRAM = 15


def parse_sizes(text: str) -> list[int]:
    if text == "all":
        return ALL_SIZES
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"([1-9]\d*)([KMG]?)", word.upper())
        if not match:
            raise argparse.ArgumentTypeError(f"'{word}' is not a size like 8 or 4M")
        sizes.add(int(match[1]) * UNITS[match[2]])
    return sorted(sizes)


def number_from(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(
                f"'{text}' is not a number from {least} up"
            )
        return int(text)

    return parse


def some_of(choices: list[str]) -> dict[str, Any]:
    """What makes an option take a list of these words."""

    def parse(text: str) -> list[str]:
        for word in text.split(","):
            if word not in choices:
                raise argparse.ArgumentTypeError(
                    f"'{word}' is not one of {', '.join(choices)}"
                )
        return text.split(",")

    return {"type": parse, "action": "extend", "help": f"of {','.join(choices)}"}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("peers", nargs="*", metavar="PEER", help=f"default: {', '.join(PEERS)}")
    add("--build", type=Path, default=Path("build"), help="the build folder")
    add("--save", type=Path, help="for report.py; default: BUILD/bench/last.json")
    add("--plot", type=Path, help="write an SVG file")
    add = parser.add_argument_group("what to run; by default, --calls").add_argument
    add("--calls", action="store_true", help="single calls, on a core for each rank")
    add("--apps", action="store_true", help="whole programs, likewise")
    add("--crowded", action="store_true", help="calls of many ranks on two cores")
    add("--tcp", action="store_true", help="calls between two network namespaces")
    add("--ofi", action="store_true", help="the same, on libfabric's provider tcp")
    add = parser.add_argument_group("where").add_argument
    add("--ranks", type=number_from(2), action="append", help="in all; may be repeated")
    add("--hosts", help="such as a,b, or a file; default: Slurm's, or this machine")
    add("--rsh", help="the program that reaches a host, in place of ssh")
    add = parser.add_argument_group("which cells, and how").add_argument
    add("--op", **some_of(OPERATIONS))
    add("--sizes", type=parse_sizes, help="such as 8,64K,4M; or 'all', for twelve")
    add("--memory", **some_of(MEMORIES))
    add("--data", **some_of(DATA))
    add("--program", **some_of(PROGRAMS))
    add("--seconds", type=float, default=0.02, help="timed for each side of a cell")
    add("--warm-up", type=number_from(0), default=64, help="calls, or fewer if large")
    add("--no-loops", action="store_true", help="leave out the bare loops")
    add("--time-rewrite", action="store_true", help="time the input's rewrite too")
    add("--direct", action="store_true", help="call the library, not the adapter")
    args = parser.parse_intermixed_args()
    if args.ofi and (args.calls or args.apps or args.crowded or args.tcp):
        parser.error("--ofi has peers of its own, and runs alone")
    args.calls |= not (args.apps or args.crowded or args.tcp or args.ofi)
    args.build = args.build.resolve()
    args.save = args.save or args.build / "bench/last.json"
    known = OFI_PEERS if args.ofi else PEERS
    for name in args.peers:
        if name not in known:
            parser.error(f"unknown peer '{name}': choose from {', '.join(known)}")
    if args.hosts and args.ofi:
        parser.error("--ofi runs on this machine: leave out the hosts")
    if args.hosts and (args.tcp or args.crowded):
        parser.error("--tcp and --crowded run on this machine: leave out the hosts")
    if args.plot and not args.calls:
        parser.error("--plot draws only --calls")
    return args


def placements(args: argparse.Namespace) -> Iterator[Placement]:
    if args.calls or args.apps:
        hosts = parse_hosts(args.hosts) if args.hosts else ()
        for ranks in args.ranks or [None]:
            placement = bound(ranks, hosts, args.rsh)
            if args.apps and placement.nodes > 1:
                raise BenchError("whole programs are timed on one node only")
            yield placement
    if args.crowded:
        yield from (Placement(n, kind="crowded") for n in args.ranks or CROWDED_RANKS)
    if args.tcp:
        yield from map(in_namespaces, args.ranks or TCP_RANKS)
    if args.ofi:
        yield from map(in_namespaces, args.ranks or [2])


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


class Comparison:
    """The jobs of one placement. They fill in `run`."""

    def __init__(self, args: argparse.Namespace, placement: Placement) -> None:
        self.args, self.placement = args, placement
        self.run = Run(
            "",
            placement.kind,
            placement.ranks,
            placement.nodes,
            [],
            {},
            args.time_rewrite,
        )
        self.peers: list[Peer] = []
        self.largest_size = 0
        suited = list(OFI_PEERS) if args.ofi else SUITED[placement.kind]
        for name in args.peers or suited:
            if name not in suited:
                raise BenchError(f"with shared cores, choose from {', '.join(suited)}")
            self.admit((PEERS | OFI_PEERS)[name])
        if not self.peers:
            raise BenchError("no peer can run")

    def program(self, name: str, peer: Peer) -> Path:
        return Path(self.args.build, "bench", f"{name}-{peer.build}")

    def admit(self, peer: Peer) -> None:
        """A peer that fails without zcoll is skipped, unless the user has named it."""
        show_progress(f"trying {peer.title}")
        try:
            if not self.program("versus", peer).exists():
                raise BenchError("it is not installed: see 'make setup bench'")
            survey = peer.survey(self.placement)
            title = peer.probe(self.placement, self.program("versus", peer))
        except (BenchError, OSError) as error:
            if self.args.peers:
                raise BenchError(f"{peer.title} cannot run: {error}") from None
            print(f"Skipping {peer.title}: {error}.", file=sys.stderr)
            self.run.skipped[peer.title] = str(error)
            return
        self.peers.append(peer)
        self.run.peers.append(title)
        self.run.where, self.largest_size = str(survey), survey.largest_size

    def job(self, peer: Peer, preloaded: bool, *command: object) -> Iterator[Any]:
        adapter = self.args.build / "lib" / peer.adapter
        preload = f"{os.environ.get('LD_PRELOAD', '')} {adapter}"
        words = [f"LD_PRELOAD={preload}"] * preloaded + [*map(str, command)]
        for line in peer.run(self.placement, words):
            if line.startswith("{"):
                yield json.loads(line) | {"peer": peer.title}
            else:
                sys.stderr.write(line)

    def sizes(self) -> list[int]:
        crowded = self.placement.kind == "crowded"
        wanted = self.args.sizes or (TARGET_SIZES[:-1] if crowded else TARGET_SIZES)
        sizes = [size for size in wanted if size <= self.largest_size]
        if left_out := ", ".join(map(size_name, wanted[len(sizes) :])):
            if not sizes:
                raise BenchError(f"a node has too little memory for {left_out}")
            print(f"Left out for lack of memory: {left_out}.", file=sys.stderr)
        return sizes

    def time_calls(self) -> None:
        args, sizes = self.args, self.sizes()
        whole = self.placement.kind == "bound"
        # Across nodes, the adapter would leave most calls to the host.
        route = "net" if self.placement.nodes > 1 else "api" if args.direct else "mpi"
        ops = args.op or (OPERATIONS if whole else ["allreduce"])
        data = (args.data or (DATA if whole else ["fresh"])) + [
            "rewrite"
        ] * args.time_rewrite
        sides = (args.memory or (MEMORIES if whole else ["malloc"])) + ["control"]
        for peer in self.peers:
            loops = whole and peer is self.peers[-1] and not args.no_loops
            for line in self.job(
                peer,
                route == "mpi",
                *(self.program("versus", peer), route),
                *(args.seconds * (1 if whole else SLOW_PLACEMENT), args.warm_up),
                *map(",".join, (ops, data, sides + ["baseline"] * loops)),
                *sizes,
            ):
                self.run.pairings.append(last := Pairing(**line))
                show_progress(f"{peer.title}, {size_name(last.size)}, {last.op}")

    def time_programs(self) -> None:
        seconds = 2 * SLOW_PROGRAM * self.args.seconds
        names = ",".join(self.args.program or PROGRAMS)
        for peer in self.peers:
            show_progress(f"{peer.title}, whole programs")
            lines = self.job(peer, True, self.program("apps", peer), seconds, names)
            self.run.programs += [Program(**line) for line in lines]


def compare(args: argparse.Namespace) -> None:
    runs = []
    for placement in list(placements(args)):
        comparison = Comparison(args, placement)
        runs.append(run := comparison.run)
        try:
            if args.calls or placement.kind != "bound":
                comparison.time_calls()
            if args.apps and placement.kind == "bound":
                comparison.time_programs()
        finally:
            show_progress("")
            save(runs, args.save)
        lines = (*tables.heading(run), *cells.lines(run), *tables.program_table(run))
        print(*lines, sep="\n", flush=True)
    for run in runs:
        print(*tables.heading(run), *tables.summary(run), sep="\n")
    print(f"\nThe results are in {args.save}.")
    if args.plot:
        plot.write(runs, args.plot)
        print(f"The plot is in {args.plot}.")


def main() -> None:
    try:
        compare(parse_args())
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
