#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll report, on stored and made-up traces. Never change version-1.json."""

import gzip
import json
import random
from pathlib import Path

from traces import HERE, REPORT, TRACE, events, harness, main, report, write_part

run = harness.run
STORED = HERE / "version-1.json"


def save(some):
    Path("t.json").write_text(json.dumps({"traceEvents": some}, sort_keys=True))


def test_version_1():
    found = report(STORED)
    calls = [event for event in events(STORED) if event["ph"] == "X"]
    assert found["complete"] and found["straggler"] == 1
    assert (found["calls"], found["unfinished"], found["dropped"]) == (7, 1, 3)
    assert found["time_us"] == sum(call["dur"] for call in calls)
    assert found["wait_us"] == sum(call["args"]["wait_us"] for call in calls)
    assert [rank["caused_us"] for rank in found["ranks"]] == [0, 10000]
    assert found["paths"][0] == {
        **{"path": "map", "calls": 4, "bytes": 4 << 20},
        **{"time_us": 12000, "wait_us": 10000, "gb_per_s": 0.349525},
    }
    assert [row["up_to"] for row in found["sizes"]] == [1 << 20, 0, 128]
    text = run(*REPORT, "-", stdin=STORED.read_text("utf-8"))[0]
    assert "Rank 1 (pid 812 on node1) made the others wait 10 ms each" in text
    assert "Unfinished on rank 0: barrier #4 on 'grads'" in text


def test_later_versions():
    later = events(STORED)
    later[0]["args"]["minor"] = 9
    for event in later:
        event["new"] = event["args"]["new"] = {"bytes": [1, None, {"ts": "x"}]}
    save([*later, {"ph": "X", "cat": "zcoll.new", "pid": "p", "ts": 1, "dur": 9}])
    assert report() == report(STORED)
    later[0]["args"]["major"] = 2
    save(later)
    assert "format version 2.9" in run(*REPORT, "t.json", status=1)[1]


def test_gzipped():
    packed = gzip.compress(STORED.read_bytes())
    Path("t.json").write_bytes(packed)
    assert report() == report(STORED)
    redirected = ["sh", "-c", 'exec "$@" <t.json', "sh", *REPORT, "--json", "-"]
    assert json.loads(run(*redirected)[0]) == report(STORED)
    piped = ["sh", "-c", 'cat t.json | "$@"', "sh", *REPORT, "-"]
    assert "gzipped" in run(*piped, status=1)[1]
    Path("t.json").write_bytes(packed[:-60])
    assert "cut short" in run(*REPORT, "t.json")[1]
    Path("t.json").write_bytes(packed[:-8] + bytes(8))
    assert "gzipped data is damaged" in run(*REPORT, "t.json", status=1)[1]


def test_as_other_programs_save_it():
    some = events(STORED)
    for event in some:
        event["dur"] = str(event["dur"]) if "dur" in event else None
        event["args"].setdefault("error", None)
    some[0]["args"]["duration_us"] = None
    Path("t.json").write_text(json.dumps(some), "utf-8-sig")
    assert report() == report(STORED)
    Path("t.json").write_text(json.dumps(some), "utf-16")
    assert "UTF-16" in run(*REPORT, "t.json", status=1)[1]


def test_an_unknown_number_is_not_zero():
    for key in ("ts", "dur", "bytes", "wait_us"):
        some = events(STORED)
        call = next(event for event in some if event["name"] == "barrier")
        (call if key in call else call["args"])[key] = None
        save(some)
        found = report()
        assert (found["calls"], found["complete"]) == (6, False), found
        assert "is no number: 1." in found["notes"], found


def test_a_row_for_each_communicator():
    calls = [(1 + n % 3000, n, 9 * n, 9 * n + 5, b"") for n in range(9000)]
    write_part("a.part", 0, 1, calls)
    run(*TRACE, "--merge", ".")
    other, *rows = report()["communicators"]
    assert len({row["comm"] for row in rows if row["calls"] == 3}) == 2048
    assert (other["comm_name"], other["calls"]) == ("(other)", 9000 - 3 * 2048)
    text = run(*REPORT, STORED)[0]
    assert "grads                   00c0ffee00c0ffee     2      0       7" in text, text


def verdict(delay):
    for rank in range(4):
        times = [(n, n * 10**7) for n in range(1, 41)]
        calls = [(1, n, t + delay(n, rank), t + 6 * 10**6, b"") for n, t in times]
        write_part(f"{rank}.part", rank, 4, calls)
    run(*TRACE, "--merge", ".")
    return report()["verdict"]


def test_who_stands_out():
    assert verdict(lambda n, rank: 5 * 10**6 * (rank == 3)).startswith("Rank 3 ")
    assert verdict(lambda n, rank: 5 * 10**6 * (n % 4 == rank)).startswith("No rank")
    assert verdict(lambda n, rank: 1000 * (rank == 3)).startswith("No rank")


def test_many_labels():
    write_part(
        "a.part", 0, 1, [(1, n, 9 * n, 9 * n + 5, b"%d" % n) for n in range(9000)]
    )
    run(*TRACE, "--merge", ".")
    rows = report()["labels"]
    assert sum(row["calls"] for row in rows) == 9000 and len(rows) < 2100
    assert rows[0]["label"] == "(other)"


def test_bad_files():
    for content, why in [
        ("", "it is empty"),
        ('{"traceEv', "ends before its first event"),
        ("\x7fELF", "not a trace"),
        ('{"traceEvents":[{"ph":"X","name":"main"}]}', "not a trace"),
        ('{"a":' + "[" * 100000, "not a trace"),
    ]:
        Path("t.json").write_text(content)
        out, err = run(*REPORT, "t.json", status=1)
        assert why in err and not out, err
    assert "No such file" in run(*REPORT, "absent", status=1)[1]
    assert "Is a directory" in run(*REPORT, ".", status=1)[1]
    assert "cannot write" in run(*REPORT, "--html", "/dev/full", STORED, status=1)[1]
    assert "overwrite" in run(*REPORT, "--html", "t.json", "t.json", status=2)[1]


def test_cut_short():
    whole = STORED.read_bytes()
    Path("t.json").write_bytes(whole[: whole.index(b'"barrier"')])
    out, err = run(*REPORT, "t.json")
    assert "cut short" in err and "cut short" in out and out.startswith("4 operations")
    assert not report()["complete"]


def test_wild_values():
    dice = random.Random(1)
    for _ in range(40):
        some = events(STORED)
        for event in dice.choices(some, k=6):
            where = dice.choice([event, event["args"]])
            wild = [0, -1, 1e-300, 9e18, -9e18, 1e300, 70000, "", None, []]
            where[dice.choice(sorted(where.keys() - {"args"}))] = dice.choice(wild)
        save(some)
        job = harness.start(*REPORT, "--json", "--html", "t.html", "t.json")
        out, err = job.communicate()
        assert json.loads(out) if job.returncode == 0 else job.returncode == 1, err


main(globals())
