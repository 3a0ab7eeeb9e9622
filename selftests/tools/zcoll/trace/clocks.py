#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll trace aligns clocks that are skewed, and that drift."""

import math
import random

from traces import (
    SUBJECT,
    TRACE,
    check_aligned,
    harness,
    main,
    need_namespaces,
    operations,
    processes,
    report,
    write_part,
)


def test_time_namespaces():
    unshare = need_namespaces("--time", "--fork")
    skew = 'exec unshare --time --fork --monotonic $((ZCOLL_RANK * 1000 + 7)) "$@"'
    job = [*harness.ranks(3), "sh", "-c", skew, "sh", SUBJECT, "repeat", 100, 1]
    harness.run(*TRACE, *unshare[:3], *job)
    assert [rank["clock"] for rank in processes()] == [
        "reference",
        *["collectives"] * 2,
    ]
    check_aligned(100)
    assert report()["straggler"] == 1


def simulate(clocks, comms, period_ns, late_ns=0):
    """Merge a job whose true times are known. Returns the largest error, in us."""
    dice, calls = random.Random(1), [[] for _ in clocks]
    for n in range(1, 3001):
        comm = n % len(comms)
        begins = {rank: n * period_ns + dice.randrange(20000) for rank in comms[comm]}
        begins[comms[comm][-1]] += late_ns
        for rank, begin in begins.items():
            end = max(begins.values()) + dice.randrange(2000, 10000)
            times = [round(clocks[rank](time)) for time in (begin, end)]
            calls[rank].append((comm, n, *times, b"%d" % begin))
    for rank, own in enumerate(calls):
        write_part(f"{rank}.part", rank, len(calls), own, clock=rank)
    harness.run(*TRACE, "--merge", ".")
    shifts = [call["ts"] - int(call["args"]["label"]) / 1000 for call in operations()]
    return max(abs(shift - shifts[0]) for shift in shifts)


def test_steady_drift():
    """Rank 2 meets only rank 1. Unmended, the drift would come to 30 ms."""
    clocks = [float, lambda t: 5e12 + t * 1.0001, lambda t: 9e14 + t * 0.99995]
    error = simulate(clocks, [[0, 1], [1, 2]], 10**8)
    assert error < 10, error
    assert error <= max(rank["clock_error_us"] for rank in processes()) < 50


def test_changing_drift():
    clocks = [float, lambda t: 5e12 + t + 1e6 * math.sin(t / 5e10)]
    error = simulate(clocks, [[0, 1]], 10**8)
    assert error < 30, error


def test_late_rank_is_not_taken_for_skew():
    error = simulate([float, lambda t: 5e12 + t], [[0, 1]], 10**7, late_ns=5 * 10**6)
    assert error < 10, error


def test_nothing_shared():
    for rank in range(2):
        write_part(
            f"{rank}.part", rank, 2, [(rank, 1, 5 << 20 * rank, 1 << 30, b"")], rank
        )
    harness.run(*TRACE, "--merge", ".")
    assert [call["ts"] for call in operations()] == [0, 0]
    assert "wall clock" in report()["notes"]


main(globals())
