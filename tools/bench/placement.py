# SPDX-License-Identifier: MIT
"""Where a job's ranks should run, and where a launcher has really put them."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

# A rank holds an input and an output on each kind of memory. The rest is for the
# peer's temporaries and the bare loops.
BUFFERS_PER_RANK = 8


class BenchError(Exception):
    """The benchmark cannot go on, for a reason that the user can act on."""


@dataclass(frozen=True)
class Placement:
    """Ranks fill the hosts in order, and then each host's cores in order.

    No hosts means this machine. A "crowded" job shares two of its cores, and one in
    "namespaces" has one of them for each of its two nodes.
    """

    ranks: int
    hosts: tuple[str, ...] = ()
    kind: Literal["bound", "crowded", "namespaces"] = "bound"
    rsh: str | None = None

    @property
    def nodes(self) -> int:
        return len(self.hosts) or 1

    @property
    def counts(self) -> list[int]:
        each, rest = divmod(self.ranks, self.nodes)
        return [each + (node < rest) for node in range(self.nodes)]

    @property
    def host_list(self) -> str:
        return ",".join(map("{}:{}".format, self.hosts, self.counts))


def parse_hosts(text: str) -> tuple[str, ...]:
    """Names with commas between them, or a file with a name on each line."""
    if "/" in text or Path(text).is_file():
        lines = Path(text).read_text("utf-8").splitlines()
        names = [name for line in lines if (name := line.partition("#")[0].strip())]
    else:
        names = text.split(",")
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise BenchError(
                f"'{name}' is not a host's name: give names alone, as the ranks are "
                "spread evenly"
            )
    if not names:
        raise BenchError(f"{text} names no host")
    # A batch system's file repeats a host for each of its cores.
    return tuple(dict.fromkeys(names))


def slurm_hosts() -> tuple[str, ...]:
    """The nodes of the allocation that this process is in, if any."""
    if not (nodes := os.environ.get("SLURM_JOB_NODELIST")):
        return ()
    command = ["scontrol", "show", "hostnames", nodes]
    return tuple(subprocess.check_output(command, text=True).split())


def local_cores() -> int:
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cpus = os.sched_getaffinity(0)
    return len({Path(topology.format(cpu)).read_text("ascii") for cpu in cpus})


def bound(ranks: int | None, hosts: tuple[str, ...], rsh: str | None) -> Placement:
    """A rank to a core. By default there are Slurm's tasks, or two for each host."""
    if not hosts and (hosts := slurm_hosts()):
        ranks = ranks or int(os.environ.get("SLURM_NTASKS", "0"))
    ranks = ranks or 2 * (len(hosts) or 1)
    if ranks < max(2, len(hosts)):
        raise BenchError(f"{ranks} ranks are too few: give two, and one for each host")
    if not hosts and ranks > local_cores():
        raise BenchError(
            f"{ranks} ranks need a core each, and this machine offers {local_cores()}: "
            "name more hosts, or use 'make bench-crowded'"
        )
    return Placement(ranks, hosts, "bound", rsh)


@dataclass(frozen=True, order=True)
class Seat:
    """A line from the script `where`."""

    rank: int
    host: str
    cpus: str
    socket: str
    memory: int
    cpu_name: str


class Survey:
    """Where the ranks ran. It raises if that is not what the placement asks."""

    def __init__(self, placement: Placement, lines: Iterable[str]) -> None:
        rows = [line.strip().split(" ", 6) for line in lines]
        seats = sorted(
            Seat(int(row[1]), row[2], row[3], row[4], int(row[5]), row[6])
            for row in rows
            if row[0] == "where"
        )
        self.placement = placement
        self.nodes = [list(node) for _, node in groupby(seats, lambda seat: seat.host)]
        if (counts := list(map(len, self.nodes))) != placement.counts:
            raise BenchError(
                f"the nodes got runs of {counts} ranks, not {placement.counts}"
            )
        for node in self.nodes if placement.kind == "bound" else ():
            if len({seat.cpus for seat in node}) < len(node):
                raise BenchError(
                    f"{node[0].host} has no core for each of its {len(node)} ranks"
                )

    @property
    def largest_size(self) -> int:
        shares = (node[0].memory // len(node) for node in self.nodes)
        return min(shares) // BUFFERS_PER_RANK

    def __str__(self) -> str:
        def span(numbers: Iterable[int], noun: str) -> str:
            found = sorted(set(numbers))
            text = " to ".join(map(str, sorted({found[0], found[-1]})))
            return f"{text} {noun}{'s' * (found[-1] > 1)}"

        sockets = (len({seat.socket for seat in node}) for node in self.nodes)
        how = {
            "bound": f"each bound to a core, in order, on {span(sockets, 'socket')}",
            "crowded": "sharing two cores",
            "namespaces": "each node a network namespace with one core",
        }
        cpus = " and ".join(dict.fromkeys(node[0].cpu_name for node in self.nodes))
        return (
            f"{cpus}: {self.placement.ranks} ranks on {span([len(self.nodes)], 'node')}"
            f", {span(map(len, self.nodes), 'rank')} a node, {how[self.placement.kind]}"
        )
