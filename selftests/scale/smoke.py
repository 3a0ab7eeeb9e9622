#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The job of "make scale" at its smallest shape, and the rule on made-up figures."""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

import report
from harness import BUILD, CORRUPT, main, run, start
from tap import Skip

SHAPES = [report.Shape(width, width) for width in (8, 16, 32)]


def smallest_job(status, **options):
    job = start(BUILD / "selftests/scale/job", 3, 3, **options)
    out, err = job.communicate()
    if job.returncode == 77:
        raise Skip(err.strip())
    assert job.returncode == status, out + err
    return out


def test_a_wrong_bit_fails_the_job():
    out = smallest_job(1, env=CORRUPT | {"CORRUPT": "flip"})
    assert "element 65535 is" in out and "in: allreduce, large" in out, out


def test_the_smallest_job_is_counted():
    out = smallest_job(0)
    figures = report.parse(out)
    assert "allreduce after, a node" in figures["memory"], out
    assert figures["descriptors"]["init"].median >= 3, out
    assert figures["memory"]["allreduce, large"] > figures["memory"]["init"], out
    # Only leaders send for it, and rank 0 exchanges with both of the others.
    assert figures["messages"]["allreduce, small"] == (0, 4, 0), out
    if "system_calls" not in figures:
        raise Skip("the kernel does not let this user count system calls")
    sockets = figures["socket_calls"]["allreduce, small"]
    assert sockets.median == 0 and sockets.busiest >= 4, out
    assert figures["system_calls"]["allreduce, small"].busiest >= sockets.busiest, out
    assert figures["waiting_calls"]["init"].median > 0, out


def judge(status, **costs):
    """Each keyword is a figure, and gives the busiest rank's from the shape."""
    with tempfile.TemporaryDirectory() as logs:
        for shape in SHAPES:
            Path(logs, f"{shape}.tsv").write_text(
                "".join(
                    f"{phase}\t{name}\t1\t{costs.get(name, lambda _: 1)(shape)}\t7\n"
                    for phase in ("init", "alltoallv, small")
                    for name in report.TITLES
                )
            )
        return run(report.__file__, "--again", "--logs", logs, status=status)[0]


def test_growth_with_ranks_a_node_plus_nodes_passes():
    linear = dict.fromkeys(report.FLOORS, lambda shape: 50000 * (shape.reach - 2))
    out = judge(0, **linear, waiting_calls=lambda shape: shape.size**2)
    assert "No figure grows faster" in out, out


def test_growth_with_the_job_fails():
    for figure in report.FLOORS:
        each = 1024 if figure in report.BYTES else 1
        out = judge(1, **{figure: lambda shape, each=each: each * shape.size})
        assert f"FAIL: {figure} of the busiest rank, 7, in 'init'" in out, out


def test_a_table_by_rank_is_shown_apart():
    out = judge(0, heap=lambda shape: 9000 + 700 * shape.reach + 48 * shape.size)
    assert " 0 (48)\n" in out, out


if __name__ == "__main__":
    main(globals())
