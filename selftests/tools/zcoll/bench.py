#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll bench."""

import json
import sys
from math import isclose
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import CORRUPT, QUICK, ZCOLL, Terminal, bench, main, ranks, run

PLACES = ("out_of_place", "in_place")
TYPES, FLOAT_TYPES, REDUCTIONS, BITWISE = 14, 6, 9, 3
PAIRS = TYPES * REDUCTIONS - FLOAT_TYPES * BITWISE


def sizes(launcher, *options):
    return [row["size"] for row in bench(launcher, *QUICK, *options)["results"]]


def test_default_sweep():
    found = bench(ranks(2), *QUICK)
    assert (found["ranks"], found["wrong"], found["error"]) == (2, 0, None)
    assert [
        (row["op"], row["size"], row["count"], row["type"], row["redop"], row["root"])
        for row in found["results"]
    ] == [("allreduce", 8 << i, 2 << i, "f32", "sum", -1) for i in range(24)]


def test_table():
    out, err = run(*ranks(2), ZCOLL, "bench", *QUICK, "-b8", "-e16", "--op=reduce")
    lines = out.splitlines()
    head = "# size count type redop root" + " time algbw busbw #wrong path" * 2
    assert [line.split() for line in lines].count(head.split()) == 1
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [row[:5] + row[8:10] + row[13:] for row in rows] == [
        [str(size), str(size // 4), "f32", "sum", "0", "0", "shm", "0", "shm"]
        for size in (8, 16)
    ]
    assert "# Out of bounds values : 0 OK" in lines
    assert not err and "\r" not in out and "\033" not in out


def test_sizes():
    assert sizes([], "-b1K", "-e", "1MiB", "-f32") == [1 << 10, 1 << 15, 1 << 20]
    assert sizes([], "-b0", "-e9", "-f1.1") == [0, 4, 8]
    assert sizes(ranks(3), "--op=allgather", "-e32") == [12, 24]


def test_every_operation_type_and_reduction():
    everything = ["--op=all", "--type=all", "--reduction=all", *QUICK]
    for count, memory in ((1, "malloc"), (3, "zcoll")):
        options = ["-b30K", "-e30K", "--memory", memory, "--root", count - 1]
        found = bench(ranks(count), *everything, *options)
        assert len(found["results"]) == 3 * PAIRS + 5 * TYPES + 1
        assert found["wrong"] == 0


def test_values_stay_exact_with_many_ranks():
    found = bench(ranks(11), "-d", "all", "-o", "all", "-b512", "-e512", *QUICK)
    assert len(found["results"]) == PAIRS and found["wrong"] == 0


def test_bandwidths_follow_nccl_tests():
    factors = {"allreduce": 4 / 3, "broadcast": 1, "reduce": 1}
    rows = bench(ranks(3), "--op=all", "-b12K", "-e12K", *QUICK)["results"]
    assert len(rows) == 9 and rows.pop()["op"] == "barrier"
    for row in rows:
        assert row["size"] == 12 << 10
        assert row["count"] == (3072 if row["op"] in factors else 1024)
        for result in map(row.get, PLACES):
            algbw = row["size"] / result["time_us"] / 1e3
            busbw = algbw * factors.get(row["op"], 2 / 3)
            assert isclose(result["algbw_gbps"], algbw, rel_tol=1e-4)
            assert isclose(result["busbw_gbps"], busbw, rel_tol=1e-4)


def test_path_column():
    for launcher, memory, env, path in (
        ([], "malloc", {}, "-"),
        (ranks(2), "malloc", {"ZCOLL_PATHS": "shm"}, "shm"),
        (ranks(2), "zcoll", {}, "map"),
    ):
        options = ["--op=broadcast", "-b1M", "-e1M", "--memory", memory, *QUICK]
        (row,) = bench(launcher, *options, env=env)["results"]
        assert [row[place]["path"] for place in PLACES] == [path, path]


def test_iters_and_warmup_are_obeyed():
    def calls(*options):
        _, err = run(ZCOLL, "bench", "-e8", *options, env={"ZCOLL_STATS": "1"})
        return int(err.partition("calls=")[2].split()[0])

    assert calls("-n11", "-w100") - calls(*QUICK) == len(PLACES) * (10 + 100)


def test_iterations_adapt_to_time():
    small, large = bench([], "-b8", "-e32M", "-f", 4 << 20)["results"]
    assert small["out_of_place"]["iters"] > 10 * large["out_of_place"]["iters"]


def test_one_wrong_bit_is_found_in_every_type():
    options = ["-d", "all", "-o", "all", "-b9K", "-e9K", *QUICK]
    found = bench(ranks(2), *options, env=CORRUPT | {"CORRUPT": "flip"}, status=1)
    # Two checked calls in each place.
    assert {row[place]["wrong"] for row in found["results"] for place in PLACES} == {2}
    assert found["wrong"] == 4 * PAIRS


def test_unwritten_output_is_found():
    command = [*ranks(2), ZCOLL, "bench", "-b1K", "-e1K", *QUICK]
    out, err = run(*command, env=CORRUPT | {"CORRUPT": "stale"}, status=1)
    assert "Out of bounds values : 1024 FAILED" in out
    assert "rank 1: 512 elements were wrong" in err


def test_failure_leaves_valid_json():
    command = [*ranks(2), ZCOLL, "bench", "--json", *QUICK]
    out, err = run(*command, env=CORRUPT | {"CORRUPT": "fail"}, status=1)
    found = json.loads(out)
    assert "rank 1" in found["error"] and found["error"] in err


def test_progress_on_a_terminal():
    seen = Terminal(*ranks(2), ZCOLL, "bench", "-e32", *QUICK).finish()
    assert seen.count("[2/3] allreduce, 16 bytes\r\033[K") == 1
    shown = [line.rpartition("\033[K")[2] for line in seen.split("\r\n")]
    assert not any("/3]" in line for line in shown)


def test_bad_options_are_explained_once():
    for words, message in {
        "--op scan": "barrier, or all, not 'scan'",
        "--op max": "try --reduction max",
        "--type f32,f128": "not 'f128'",
        "--reduction xor": "needs an integer --type",
        "--root 3": "the last rank is 2",
        "--max-bytes 4X": "not '4X'",
        "--max-bytes 99999999999G": "not '99999999999G'",
        "--min-bytes -1": "not '-1'",
        "--min-bytes 2M --max-bytes 1M": "is above --max-bytes",
        "--op alltoall --max-bytes 8": "no size up to --max-bytes",
        "--factor 1": "--factor takes",
        "--iters 0": "--iters takes",
        "--memory gpu": "malloc or zcoll",
        "--iters": "--iters needs a value",
        "--fast": "unknown option '--fast'",
        "allreduce": "unexpected argument",
    }.items():
        out, err = run(*ranks(3), ZCOLL, "bench", *words.split(), status=2)
        assert not out and err.count(message) == 1, (words, err)
    assert run(*ranks(3), ZCOLL, "bench", "--help")[0].count("Usage:") == 1


def test_bad_option_on_one_rank():
    script = f"exec {ZCOLL} bench -e8 --iters $((1 - ZCOLL_RANK)); "
    job = ["sh", "-c", f"({script}) || true"]
    assert "--iters takes" in run(*ranks(2), *job)[1]


def test_bad_setting():
    _, err = run(ZCOLL, "bench", env={"ZCOLL_TIMEOUT": "soon"}, status=1)
    assert "ZCOLL_TIMEOUT" in err


if __name__ == "__main__":
    main(globals())
