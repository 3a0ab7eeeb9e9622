# SPDX-License-Identifier: MIT
"""A run as an SVG plot: a panel for each memory and data, a line an operation."""

import html
import math
from collections.abc import Iterator
from pathlib import Path

from pairings import (
    DATA,
    MAIN_OPERATIONS,
    MEMORIES,
    TARGET_SIZES,
    Pairing,
    Run,
    size_name,
)
from placement import BenchError
from tables import DATA_TITLES

TITLES = {
    "zcoll_alloc": "library memory",
    "malloc": "malloc memory",
}
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#000000", "#e69f00", "#0072b2", "#009e73", "#cc79a7"]
PANEL, HEIGHT, LEFT, TOP = 370, 240, 50, 62
TICKS = [0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 16]


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def fraction(value: float, low: float, high: float) -> float:
    return math.log(value / low) / math.log(high / low) if high > low else 0.5


def panel(lines: dict[str, list[Pairing]], low: float, high: float) -> Iterator[str]:
    sizes = sorted({p.size for rows in lines.values() for p in rows})

    def x(size: int) -> float:
        return PANEL * fraction(size, sizes[0], sizes[-1])

    def y(ratio: float) -> float:
        return HEIGHT * (1 - fraction(ratio, low, high))

    for tick in (tick for tick in TICKS if low <= tick <= high):
        colour = "#555" if tick == 1 else "#ddd"
        yield f'<path d="M0 {y(tick):.0f}h{PANEL}" stroke="{colour}"/>'
        yield text(-8, y(tick) + 4, f"{tick}&#215;", 'text-anchor="end"')
    for size in [size for size in sizes if size in TARGET_SIZES] or sizes:
        yield f'<path d="M{x(size):.0f} 0v{HEIGHT}" stroke="#eee"/>'
        yield text(x(size), HEIGHT + 17, size_name(size))
    for op, rows in lines.items():
        points = " ".join(f"{x(p.size):.0f},{y(p.ratio):.0f}" for p in rows)
        yield (
            f'<polyline points="{points}" fill="none" stroke-linejoin="round" '
            f'stroke="{COLOURS[MAIN_OPERATIONS.index(op)]}" '
            f'stroke-width="{3 if op == "allreduce" else 1.7}"/>'
        )


def draw(run: Run) -> str:
    ops = [op for op in MAIN_OPERATIONS if any(p.op == op for p in run.pairings)]
    panels = {
        (data, memory): {op: run.cells([op], data, memory) for op in ops}
        for data in DATA
        for memory in MEMORIES
        if run.cells(ops, data, memory)
    }
    if not panels:
        raise BenchError(f"the plot needs one of {', '.join(MAIN_OPERATIONS)}")
    ratios = [p.ratio for one in panels.values() for op in ops for p in one[op]]
    low, high = min(*ratios, 1) / 1.1, max(*ratios, 1) * 1.1
    across, down = LEFT + PANEL + 25, HEIGHT + 60
    width, height = 2 * across, TOP + down * math.ceil(len(panels) / 2)
    cpu = html.escape(run.where.rpartition(":")[0])
    title = f"Speed over the fastest MPI at each size: fp32, {run.ranks} ranks, {cpu}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        text(width / 2, 24, title, 'text-anchor="middle" font-size="15"'),
    ]
    for index, ((data, memory), lines) in enumerate(panels.items()):
        left, top = LEFT + index % 2 * across, TOP + index // 2 * down
        parts.append(f'<g transform="translate({left} {top})">')
        parts += [
            text(PANEL / 2, -10, f"{TITLES[memory]}, {DATA_TITLES[data]}"),
            *panel(lines, low, high),
            "</g>",
        ]
    for index, op in enumerate(ops):
        at, colour = (
            width / 2 + 130 * (index - len(ops) / 2),
            COLOURS[MAIN_OPERATIONS.index(op)],
        )
        parts.append(
            f'<rect x="{at:.0f}" y="{height - 21}" width="22" height="3" '
            f'fill="{colour}"/>'
        )
        parts.append(text(at + 28, height - 15, op, ""))
    return "\n".join([*parts, "</svg>\n"])


def write(runs: list[Run], path: Path) -> None:
    """Of the first run that had a core for each rank."""
    if not (bound := [run for run in runs if run.kind == "bound"]):
        raise BenchError("the plot needs a run with a core for each rank")
    path.write_text(draw(bound[0]), "utf-8")
