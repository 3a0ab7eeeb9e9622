# SPDX-License-Identifier: MIT
"""Every cell of a run as text, with what it takes to tune: times, paths and loops."""

from collections.abc import Iterator
from itertools import product

from pairings import DATA, MEMORIES, OPERATIONS, Pairing, Run, size_name

HEADING = (
    f"{'size':>8} {'memory':<12}{'data':<10}{'zcoll µs':>9}{'peer µs':>10}{'ratio':>7}"
    f" {'quartiles':<11} {'path':<8} {'fastest peer':<16} time over the best loop's"
)


def row(run: Run, p: Pairing) -> str:
    loop = run.best_loop(p)
    spread = f"{p.ratio_low:.2f}-{p.ratio_high:.2f}"
    return (
        f"{size_name(p.size):>8} {p.side:<12}{p.data:<10}{p.seconds * 1e6:9.2f}"
        f"{p.peer_seconds * 1e6:10.2f}{p.ratio:7.2f} {spread:<11} "
        f"{'+'.join(p.paths):<8} {p.peer:<16} "
        + (f"{loop[1]:.2f} {loop[0]}" if loop else "")
    ).rstrip()


def lines(run: Run) -> Iterator[str]:
    for op in OPERATIONS:
        cells = [
            cell
            for data, memory in product(DATA, MEMORIES)
            for cell in run.cells([op], data, memory)
        ]
        if cells:
            yield from ("", f"{op}, {run.ranks} ranks", HEADING)
            yield from (row(run, p) for p in sorted(cells, key=lambda p: p.size))
