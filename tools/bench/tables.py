# SPDX-License-Identifier: MIT
"""Pairings as text, with a verdict on each target."""

from statistics import geometric_mean

from pairings import (
    CONTROL_TOLERANCE,
    MEMORIES,
    TARGET_RANKS,
    TARGET_SIZES,
    TCP_TARGET,
    Pairing,
    against_fastest,
    baseline_target,
    is_behind,
    lowest_by_size,
    mean_target,
    size_name,
)
from peers import PEERS


def met(condition: bool) -> str:
    return "met" if condition else "NOT MET"


def row(pairing: Pairing, ratio: float, other: str) -> str:
    return (
        f"{size_name(pairing.size):>9}{pairing.seconds * 1e6:11.2f}"
        f"{pairing.peer_seconds * 1e6:11.2f}{ratio:7.2f}x  {other}"
    )


def verdict(rows: list[Pairing], judged: bool) -> str:
    counted = [p.ratio for p in rows if p.size in TARGET_SIZES]
    if len(counted) < len(TARGET_SIZES):
        return "no target for these sizes"
    mean, first = geometric_mean(counted), rows[0]
    text = f"geometric mean of the starred sizes {mean:.2f}x"
    if not judged:
        return f"{text}; no target for these options"
    if first.side == "malloc" and any("pin" in p.paths for p in rows):
        return f"{text}; no target with the module loaded"
    if first.ranks != TARGET_RANKS:
        return f"{text}; no target for {first.ranks} ranks"
    target = TCP_TARGET if "tcp" in first.paths else mean_target(first.op, first.side)
    level = met(not any(map(is_behind, rows)))
    return f"{text}; target {target}x: {met(mean >= target)}; no cell behind: {level}"


def print_rows(rows: list[Pairing]) -> None:
    first = rows[0]
    print(f"\n{first.op}, {first.ranks} ranks, zcoll on {first.side} memory")
    print("     size      zcoll        MPI   ratio  (quartiles)     fastest MPI, path")
    for p in rows:
        spread = f"({p.ratio_low:.2f} to {p.ratio_high:.2f})"
        text = f"{spread:<16}{PEERS[p.peer].title}, {'+'.join(p.paths)}"
        print("* "[p.size not in TARGET_SIZES] + row(p, p.ratio, text)[1:])


def print_baselines(pairings: list[Pairing]) -> None:
    rows = lowest_by_size(p for p in pairings if p.against != "MPI")
    if rows:
        print("\nallreduce on zcoll_alloc memory, over the faster bare loop")
        print("     size      zcoll       bare   ratio")
    for p in rows:
        target = baseline_target(p.size)
        text = f"{p.against:<16}target {target}x: {met(1 / p.ratio <= target)}"
        print(row(p, 1 / p.ratio, text))


def print_controls(pairings: list[Pairing]) -> None:
    controls = [p for p in pairings if p.side == "control"]
    if controls:
        print("\ncontrol: each peer against itself, lowest and highest")
    for peer in dict.fromkeys(p.peer for p in controls):
        ratios = [p.ratio for p in controls if p.peer == peer]
        noisy = max(*ratios, 1 / min(ratios)) > CONTROL_TOLERANCE
        print(
            f"{PEERS[peer].title:>16}{min(ratios):7.2f}{max(ratios):7.2f}"
            + ("  too noisy: run it again on a quiet machine" if noisy else "")
        )


def print_heading(time_rewrite: bool) -> None:
    timed = "rewriting the input, the call" if time_rewrite else "the call"
    print(f"fp32, validated. Median microseconds for {timed} and reading the output.")
    print("A ratio is the median over paired batches. MPI is on malloc memory.")


def print_versus(pairings: list[Pairing], judged: bool) -> None:
    for op in dict.fromkeys(p.op for p in pairings):
        for memory in MEMORIES:
            if rows := against_fastest(pairings, op, memory):
                print_rows(rows)
                print(verdict(rows, judged))
    print_baselines(pairings)
    print_controls(pairings)


def print_crowded(pairings: list[Pairing]) -> None:
    for ranks, op in dict.fromkeys((p.ranks, p.op) for p in pairings):
        rows = against_fastest([p for p in pairings if p.ranks == ranks], op, "malloc")
        print_rows(rows)
        ahead = met(all(p.ratio > 1 for p in rows))
        print(f"on two cores, ahead of Open MPI in its yielding mode: {ahead}")
