# SPDX-License-Identifier: MIT
"""Print the manual's Markdown tables from results that compare.py has saved."""

import argparse
import sys
from pathlib import Path

import cells
import plot
import tables
from pairings import load
from placement import BenchError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="such as build/bench/results.json")
    parser.add_argument("--cells", action="store_true", help="print every cell instead")
    parser.add_argument("--plot", type=Path, help="write an SVG file")
    args = parser.parse_args()
    try:
        runs = load(args.results)
        for run in runs:
            print(*(cells.lines(run) if args.cells else tables.manual(run)), sep="\n")
        if args.plot:
            plot.write(runs, args.plot)
    except (BenchError, OSError) as error:
        sys.exit(f"report.py: {error}")


if __name__ == "__main__":
    main()
