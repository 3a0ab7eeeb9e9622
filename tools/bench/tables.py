# SPDX-License-Identifier: MIT
"""Runs as Markdown: the manual's tables, and a summary that is held to the targets."""

from collections.abc import Iterable, Iterator, Sequence

from pairings import (
    DATA,
    MAIN_OPERATIONS,
    MEMORIES,
    OTHER_OPERATIONS,
    PROGRAMS,
    Pairing,
    Run,
    size_name,
)

# For two ranks of a node: a figure's name, its cells, and its target on each memory.
MEANS = [
    ("allreduce", MAIN_OPERATIONS[:1], (1.7, 1.45)),
    ("the other four together", MAIN_OPERATIONS[1:], (1.55, 1.3)),
]
LEAST_CELLS = [
    ("the five main collectives", MAIN_OPERATIONS),
    ("the other operations", OTHER_OPERATIONS),
]
LEAST_TARGETS = {"fresh": 1.0, "unchanged": 0.95}
TCP_TARGET = 1.2
OFI_TARGET = 1.0
IALLREDUCE_TARGET = 1.3
# A peer against itself should read 1; further off than this, the run is noise.
CONTROL_TOLERANCE = 1.1
# A cell gets a dagger if its upper quartile is this many times its lower one.
WIDE_SPREAD = 1.5

DATA_TITLES = {"fresh": "fresh data", "unchanged": "unchanged buffers"}


def table(title: str, head: Sequence[str], rows: Iterable[list[str]]) -> Iterator[str]:
    """It leaves out empty rows, and is itself left out if all are."""
    if body := [row for row in rows if any(row[1:])]:
        yield from ("", f"{title}:", "", f"| {' | '.join(head)} |")
        yield "|---" * len(head) + "|"
        yield from (f"| {' | '.join(row)} |" for row in body)


def micros(seconds: float) -> str:
    value = float(f"{seconds * 1e6:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def ratio(p: Pairing) -> str:
    return f"{p.ratio:.2f}{'†' * (p.ratio_high > WIDE_SPREAD * p.ratio_low)}"


def missed(value: float, target: float | None) -> str:
    return f", MISSES {target}×" if target and value < target else ""


def by_size(run: Run, ops: list[str], data: str, loops: bool) -> Iterator[list[str]]:
    """A row for each size and one of means, with both memories in each cell."""

    def text(cell: Pairing) -> str:
        if not loops:
            return ratio(cell)
        return f"{loop[1]:.2f}" if (loop := run.best_loop(cell)) else ""

    def means(op: str) -> str:
        found = (run.mean([op], data, memory) for memory in MEMORIES)
        return " / ".join(f"{mean:.2f}" for mean in found if mean)

    cells = [cell for memory in MEMORIES for cell in run.cells(ops, data, memory)]
    for size in sorted({cell.size for cell in cells}):
        groups = [[c for c in cells if (c.op, c.size) == (op, size)] for op in ops]
        texts = (" / ".join(filter(None, map(text, group))) for group in groups)
        yield [size_name(size), *texts]
    if not loops:
        yield ["geometric mean", *map(means, ops)]


def call_tables(run: Run) -> Iterator[str]:
    memories = "library memory / `malloc` memory"
    for data in DATA:
        for ops in (MAIN_OPERATIONS, OTHER_OPERATIONS):
            yield from table(
                f"Speed over the fastest peer on {DATA_TITLES[data]}, {memories}",
                ["size", *ops],
                by_size(run, ops, data, False),
            )
        yield from table(
            f"Time over the best bare loop's on {DATA_TITLES[data]}, {memories}",
            ["size", *MAIN_OPERATIONS],
            by_size(run, MAIN_OPERATIONS, data, True),
        )


def allreduce_table(run: Run) -> Iterator[str]:
    yield from table(
        "Allreduce on fresh data, in `malloc` memory",
        ["size", "fastest peer", "its µs", "zcoll, µs", "ratio"],
        (
            [
                size_name(p.size),
                p.peer,
                micros(p.peer_seconds),
                micros(p.seconds),
                ratio(p),
            ]
            for p in run.cells(["allreduce"], "fresh", "malloc")
        ),
    )


def program_table(run: Run) -> Iterator[str]:
    yield from table(
        "Whole programs",
        ["program", "peer", "without zcoll, µs", "with, µs", "gain", "quartiles"]
        + ["in collectives, without / with"],
        (
            [
                *(p.name, p.peer, micros(p.peer_seconds), micros(p.seconds)),
                f"{p.ratio:.3f}×",
                f"{p.ratio_low:.2f} to {p.ratio_high:.2f}",
                f"{p.peer_share:.1%} / {p.share:.1%}",
            ]
            for p in sorted(run.programs, key=lambda p: PROGRAMS.index(p.name))
        ),
    )


def mean_text(
    run: Run, ops: list[str], data: str, memory: str, goal: float | None
) -> str:
    if not (mean := run.mean(ops, data, memory)):
        return ""
    bare = run.mean(ops, data, memory, bare=True)
    return (
        f"{mean:.2f}×{f' (bare loops {bare:.2f}×)' if bare else ''}{missed(mean, goal)}"
    )


def least_text(cells: list[Pairing], goal: float | None) -> str:
    if not cells:
        return ""
    p = min(cells, key=lambda p: p.ratio)
    text = f"{p.ratio:.2f}× ({p.op}, {size_name(p.size)}, {p.peer})"
    behind = sum(cell.ratio < (goal or 0) for cell in cells)
    return text + (
        f"{missed(p.ratio, goal)} in {behind} of {len(cells)}" * bool(behind)
    )


def summary_rows(run: Run) -> Iterator[list[str]]:
    judged = (run.kind, run.ranks, run.nodes, run.time_rewrite) == (
        "bound",
        2,
        1,
        False,
    )
    for data in DATA:
        for name, ops, targets in MEANS:
            goals: list[float | None] = [None, None]
            if judged and data == "fresh":
                goals = [*targets]
            elif run.kind == "namespaces" and run.ranks == 2:
                on_ofi = any("ofi" in pairing.paths for pairing in run.pairings)
                goals = [OFI_TARGET if on_ofi else TCP_TARGET] * 2
            yield [
                f"geometric mean of {name}, {DATA_TITLES[data]}",
                *(
                    mean_text(run, ops, data, *pair)
                    for pair in zip(MEMORIES, goals, strict=True)
                ),
            ]
    for name, ops in LEAST_CELLS:
        for data in DATA:
            goal = LEAST_TARGETS[data] if judged or run.kind == "crowded" else None
            yield [
                f"least cell of {name}, {DATA_TITLES[data]}",
                *(least_text(run.cells(ops, data, m), goal) for m in MEMORIES),
            ]
    for p in run.cells(["allreduce"], "fresh", "malloc"):
        if run.kind == "crowded" and p.size == 8:
            yield [
                "allreduce of 8 B",
                "",
                f"{p.ratio:.2f}× ({p.peer}){missed(p.ratio, 1.0)}",
            ]
    for data in DATA:
        goal = IALLREDUCE_TARGET if judged else None
        cells = (run.cells(["iallreduce"], data, memory) for memory in MEMORIES)
        yield [
            f"iallreduce of 8 B, {DATA_TITLES[data]}",
            *(least_text([p for p in some if p.size == 8], goal) for some in cells),
        ]
    for name in PROGRAMS:
        if found := [program for program in run.programs if program.name == name]:
            least = min(found, key=lambda program: program.ratio)
            share = f"{least.peer_share:.0%} in its collectives"
            yield [
                f"least gain of {name}",
                "",
                f"{least.ratio:.2f}× ({least.peer}, {share})",
            ]


def notes(run: Run) -> Iterator[str]:
    cells = [
        cell.peer
        for data in DATA
        for memory in MEMORIES
        for cell in run.cells(MAIN_OPERATIONS, data, memory)
    ]
    if len(set(cells)) > 1:
        peers = sorted(set(cells), key=cells.count, reverse=True)
        counts = "; ".join(f"{peer} in {cells.count(peer)}" for peer in peers)
        yield f"The fastest peer, in {len(cells)} cells of the main five: {counts}."
    if controls := [p.ratio for p in run.pairings if p.side == "control"]:
        low, high = min(controls), max(controls)
        noisy = max(high, 1 / low) > CONTROL_TOLERANCE
        yield f"Each peer against itself read {low:.2f} to {high:.2f}." + (
            " That is too noisy: run it again on a quiet machine." * noisy
        )


def heading(run: Run) -> Iterator[str]:
    yield from ("", f"## {run.where}", "", f"Peers: {'; '.join(run.peers)}.")
    for peer, reason in run.skipped.items():
        yield f"Skipped {peer}: {reason}."
    if run.time_rewrite:
        yield "The rewriting of fresh data is timed too."


def summary(run: Run) -> Iterator[str]:
    head = ["", "library memory", "`malloc` memory"]
    yield from table(
        "Speed over the fastest peer in each cell", head, summary_rows(run)
    )
    if lines := list(notes(run)):
        yield from ("", *lines)


def manual(run: Run) -> Iterator[str]:
    yield from heading(run)
    if run.kind == "bound":
        yield from call_tables(run)
    yield from allreduce_table(run)
    yield from program_table(run)
    yield from summary(run)
