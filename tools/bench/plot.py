# SPDX-License-Identifier: MIT
"""Pairings as an SVG plot: a panel for each kind of memory, a line an operation."""

import math
from collections.abc import Iterator

from pairings import (
    MEMORIES,
    OPERATIONS,
    TARGET_SIZES,
    Pairing,
    against_fastest,
    size_name,
)

TITLES = {
    "zcoll_alloc": "library memory (zcoll_alloc, MPI_Alloc_mem)",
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
            f'stroke="{COLOURS[OPERATIONS.index(op)]}" '
            f'stroke-width="{3 if op == "allreduce" else 1.7}"/>'
        )


def draw(pairings: list[Pairing]) -> str:
    ops = list(dict.fromkeys(p.op for p in pairings))
    panels = {
        memory: {op: against_fastest(pairings, op, memory) for op in ops}
        for memory in MEMORIES
    }
    ratios = [p.ratio for one in panels.values() for op in ops for p in one[op]]
    low, high = min(*ratios, 1) / 1.1, max(*ratios, 1) * 1.1
    width, height = len(panels) * (LEFT + PANEL + 25), TOP + HEIGHT + 58
    title = f"Speed over the fastest MPI at each size: fp32, {pairings[0].ranks} ranks"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        text(width / 2, 24, title, 'text-anchor="middle" font-size="15"'),
    ]
    for index, (memory, lines) in enumerate(panels.items()):
        left = LEFT + index * (LEFT + PANEL + 25)
        parts.append(f'<g transform="translate({left} {TOP})">')
        parts += [
            text(PANEL / 2, -10, TITLES[memory]),
            *panel(lines, low, high),
            "</g>",
        ]
    for index, op in enumerate(ops):
        at, colour = (
            width / 2 + 130 * (index - len(ops) / 2),
            COLOURS[OPERATIONS.index(op)],
        )
        parts.append(
            f'<rect x="{at:.0f}" y="{height - 21}" width="22" height="3" '
            f'fill="{colour}"/>'
        )
        parts.append(text(at + 28, height - 15, op, ""))
    return "\n".join([*parts, "</svg>\n"])
