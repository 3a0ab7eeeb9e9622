#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Time real MPI programs from start to end, with and without the adapter in turn."""

import argparse
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from codes import CODES, SETTINGS, Code, share_taken
from peers import AS_ROOT, OWN_TRANSPORT


def run(code: Code, folder: Path, ranks: int, preload: list[str]) -> tuple[float, str]:
    """Return the seconds that it takes, and its standard error."""
    argv = ["mpirun.openmpi", "--bind-to", "core", "-n", str(ranks)]
    began = time.perf_counter()
    job = subprocess.run(
        [*argv, "env", *preload, *code.command],
        cwd=folder,
        env=os.environ | SETTINGS | AS_ROOT | OWN_TRANSPORT,
        capture_output=True,
        text=True,
        check=False,
    )
    seconds = time.perf_counter() - began
    if job.returncode or not code.answer(folder, job.stdout):
        raise SystemExit(f"{code.command[0]} has failed:\n{job.stdout}{job.stderr}")
    return seconds, job.stderr


def median_interval(values: list[float]) -> tuple[float, float]:
    """The sign test's 95% interval for the median. It needs six values."""
    nr, ordered = len(values), sorted(values)
    outside = 0
    while sum(math.comb(nr, k) for k in range(outside + 2)) <= 0.025 * 2**nr:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


def measure(code: Code, folder: Path, adapter: Path, ranks: int, pairs: int) -> str:
    preload = [f"LD_PRELOAD={adapter}"]
    code.write_files(folder, ranks)
    for command in code.set_up:
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
    _, summary = run(code, folder, ranks, [*preload, "ZCOLL_MPI_SUMMARY=1"])
    taken, all_calls = share_taken(summary)
    in_zcoll = re.findall(r"(\S+%) in zcoll", summary)[0]
    times: dict[bool, list[float]] = {False: [], True: []}
    for pair in range(pairs):
        for ours in (pair % 2 == 0, pair % 2 == 1):
            times[ours].append(run(code, folder, ranks, preload * ours)[0])
    gains = [theirs / ours for theirs, ours in zip(*times.values(), strict=True)]
    gain, (low, high) = statistics.median(gains), median_interval(gains)
    return (
        f"{taken / all_calls:.2%} of {all_calls:,} | {in_zcoll} | "
        f"{statistics.median(times[False]):.2f} | {gain:.3f}× ({low:.2f} to {high:.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument(
        "--pairs", type=int, default=35, choices=range(6, 1000), metavar="N"
    )
    parser.add_argument("--only", default="", help="a part of the programs' names")
    args = parser.parse_args()
    adapter = args.build.resolve() / "lib/libzcoll-openmpi.so"
    print("| program | calls taken | time in them | seconds without | gain (95%) |")
    print("|---|---|---|---|---|")
    for name, code in CODES.items():
        if args.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            row = measure(code, Path(folder), adapter, args.ranks, args.pairs)
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
