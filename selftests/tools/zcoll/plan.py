#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll plan."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import ZCOLL, main, need, run


def plan(words, **options):
    return run(ZCOLL, "plan", *words.split(), **options)


def proved(words):
    out, err = plan(f"check {words}")
    found = re.fullmatch(r"(\d+) plans proved, 0 failed\n", out)
    assert found and not err, out + err
    return int(found[1])


def predict(words):
    """Rows of bytes, microseconds, algorithm and remark."""
    lines = plan(f"predict {words}")[0].splitlines()[2:]
    rows = [(line + " -").split(maxsplit=4) for line in lines]
    return [(int(row[0]), float(row[1]), row[3], row[4]) for row in rows]


def test_check_1_to_64():
    assert proved("--ranks 1-64") > 64 * 100


def test_check_many_ranks():
    assert proved("--ranks 257") > 60
    assert proved("--ranks 1024 --op allreduce -a doubling+nodes") == 4


def test_show_text():
    out, _ = plan("show -n 2 --op reduce -a tree --bytes 32 --type bf16")
    assert out == (
        "reduce by tree: ranks 2, nodes 1, count 16\n"
        "rank 0 on node 0: 1 steps, 0 bytes of scratch\n"
        "    0  out[0:16] = reduce(in[0:16], recv(1))\n"
        "rank 1 on node 0: 1 steps, 0 bytes of scratch\n"
        "    0  send(0) = in[0:16]\n"
    ), out
    out, _ = plan("show -n 4 -a ring --rank 3")
    assert "does not follow the reduction tree" in out and "rank 0" not in out


def test_show_draws_every_step_and_message():
    need("dot")
    words = "show -n 5 --nodes 2 --rails 2 -b 1M -a halving+nodes+pipeline+stripe"
    text = plan(words)[0]
    assert "lane 1" in text and "rail 1" in text
    drawn, err = run("dot", "-Tplain", stdin=plan(f"{words} --dot")[0])
    assert not err, err
    assert drawn.count("\nnode ") == text.count(" = ")
    assert drawn.count(" blue\n") == text.count("send(")


def test_predict_by_hand():
    # Three rounds of 10 us, 1 us to start and 1 MB at 1 GB/s.
    words = "--op broadcast -a tree --nodes 8 -b 1000000"
    rows = predict(f"{words} --latency 10 --overhead 1 --bandwidth 1")
    assert [row[:3] for row in rows] == [(1000000, 3033.0, "tree")]


def test_predict_largest_cluster():
    words = "--nodes 2048 --ranks-per-node 8"
    rows = predict(words)
    assert rows[0][2] == "doubling+nodes", rows
    assert rows[-1][2] == "halving+nodes+pipeline", rows
    assert [row[1] for row in rows] == sorted(row[1] for row in rows)
    assert predict(f"{words} --rails 4")[-1][1] < rows[-1][1]
    assert predict(f"{words} --latency 50")[0][1] > 5 * rows[0][1]


def test_predict_chooses_what_show_runs():
    for size in ("8", "64K", "64M"):
        words = f"--nodes 4 --rails 2 -n 12 -b {size}"
        rows = predict(words)
        (chosen,) = (row[2] for row in rows if "chosen" in row[3])
        assert f" by {chosen}:" in plan(f"show {words} --rank 0")[0]
        assert all("off the tree" in row[3] for row in rows if "ring" in row[2])


def test_a_note_says_when_jobs_go_by_shares():
    assert "goes by shares" in plan("predict --nodes 2 -n 4")[1]
    for words in ("-n 2", "-n 4 --op alltoall", "-n 4 -a ring"):
        assert not plan(f"predict --nodes 2 {words}")[1]


def test_options_as_people_type_them():
    plain = "-n4 --nodes=2 -aring+nodes -b1572864 --op=reduce --type=f16 --latency=.5"
    typed = ["-n 4", "--nodes='2'", "-aRing + Nodes", "-b1.5 MB", "--op=Reduce"]
    typed += ["--type=F16", "--latency=500ns"]
    predict = [ZCOLL, "plan", "predict"]
    assert run(*predict, *typed)[0] == run(*predict, *plain.split())[0]


def test_bad_options():
    for words, message in (
        ("", "say check, show or predict"),
        ("prove", "'prove' is not check, show or predict"),
        ("check -n 0", "--ranks needs a number from 1 to 2048"),
        ("check -n 8-4", "not '8-4'"),
        ("check --nodes 2", "--nodes is not for check"),
        ("check --op gather -a ring", "does not do that operation"),
        ("show --op sum", "one of barrier allreduce"),
        ("show -a fast", "unknown algorithm 'fast'"),
        ("show --op gather -a ring", "gather cannot run by ring"),
        ("show -n 2 --root 2", "--root must be below the 2 ranks"),
        ("show -n 2 --nodes 3", "2 ranks cannot fill 3 nodes"),
        ("show -n 300 --dot", "give --rank"),
        ("show -b 1T", "slices"),
        ("predict --nodes 4096 --ranks-per-node 8", "more than 16384"),
        ("predict --bandwidth 0", "--bandwidth needs a positive number"),
        ("predict extra", "unexpected argument 'extra'"),
    ):
        out, err = plan(words, status=2)
        assert message in err and not out, (words, err)


if __name__ == "__main__":
    main(globals())
