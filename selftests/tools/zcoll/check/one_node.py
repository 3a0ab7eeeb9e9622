#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll check on one node: sound paths pass, and each kind of broken one is named."""

import json
import tempfile
from pathlib import Path

from checks import CHECK, Report, check, check_passed, fault, harness, paths, results

TWO = harness.ranks(2)


def test_report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        out, _ = harness.run(*TWO, *CHECK, "--seconds", 0, "--output", file)
        report = json.loads(file.read_text())
    assert (report["format"], report["version"]) == ("zcoll-check", 1)
    assert (report["result"], report["ranks"], report["nodes"]) == ("passed", 2, 1)
    assert [kind["ranks"] for kind in report["node_kinds"]] == [2]
    assert report["node_kinds"][0]["kernel"] in out and out.endswith("\nPASSED\n")
    known = json.loads(harness.run(harness.ZCOLL, "info", "--json")[0])["paths"]
    found = paths(report) | paths(report, between_nodes=True)
    for path in known:
        ours = found[path["name"]]
        assert (ours["result"] != "absent") == path["usable"], ours
        assert path["usable"] or (ours["reason"] and ours["remedy"]), ours
    assert found["tcp"]["result"] == "skipped"
    check_passed(report, "shm")
    check_passed(report, "map")
    (times,) = [times for times in report["times"] if times["name"] == "map"]
    assert times["against"] == "shm" and len(times["cells"]) == 7, times
    for cell in times["cells"]:
        assert (cell["paths"], cell["against_paths"]) == (["map"], ["shm"]), cell
        assert 0 < cell["gain_low"] <= cell["gain"] <= cell["gain_high"], cell


def broken(how: str, *options: object) -> Report:
    """Breaks path shm, which comes first. The path after it must still pass."""
    options = ("--paths", "map", "--no-timing", *options)
    report = check(TWO, *options, env=fault("shm", how), status=1)
    assert report["result"] == "failed" and results(report)["map"] == "passed", report
    return paths(report)["shm"]


def test_wrong_message() -> None:
    path = broken("flip")
    assert (path["result"], path["rank"]) == ("wrong", 1), path
    assert path["step"] == "sendrecv of 131072 bytes on ordinary memory"


def test_stale_pages() -> None:
    path = broken("stale")
    assert (path["result"], path["rank"]) == ("wrong", 0), path
    assert path["step"].endswith("with mremap"), path


def test_crash() -> None:
    path = broken("crash")
    assert (path["result"], path["rank"]) == ("crashed", 1), path


def test_hang() -> None:
    path = broken("hang", "--timeout", 2)
    assert (path["result"], path["rank"]) == ("hung", 1), path


def test_rank_dies() -> None:
    launcher = harness.ranks(2, "--grace", 30)
    options = ["--paths", "map", "--no-timing"]
    report = check(launcher, *options, env=fault("map", "perish"), status=137)
    assert report["result"] == "failed" and "rank 1" in report["error"], report
    assert results(report) == {"shm": "passed", "map": "unfinished"}, report


def test_other_bits_or_another_path() -> None:
    for how, result in [("round", "different"), ("bypass", "bypassed")]:
        env = fault("map", how)
        report = check(TWO, "--paths", "map", "--no-timing", env=env, status=1)
        assert results(report) == {"shm": "passed", "map": result}, report


def test_wrong_sums_on_every_path() -> None:
    env = harness.CORRUPT | {"CORRUPT": "flip"}
    out, _ = harness.run(*TWO, *CHECK, "--paths", "map", env=env, status=1)
    for name in ("shm", "map"):
        assert f"FAILED: {name}, within nodes: wrong\n" in out, out


def test_time_runs_out() -> None:
    report = check(TWO, "--paths", "map", "--time-limit", 0, status=3)
    assert results(report) == {"shm": "unfinished", "map": "unfinished"}, report


def test_absent_path_that_was_asked_for() -> None:
    env = {"ZCOLL_MODULE": "0"}
    report = check(TWO, "--paths", "pin", "--no-timing", env=env, status=1)
    pin = paths(report)["pin"]
    assert (pin["result"], pin["ranks_without"], pin["failed"]) == ("absent", 2, True)
    assert (pin["reason"], pin["remedy"]) == (
        "ZCOLL_MODULE is off",
        "unset ZCOLL_MODULE",
    )


def test_bad_use() -> None:
    for launcher, options, status, words in [
        ([], [], 2, "only one rank"),
        ([], ["--paths", "warp"], 2, '"warp" is not one of'),
        ([], ["--max-bytes", "1K"], 2, "128K to 1G"),
        (TWO, ["--output", "/dev/null/report"], 1, "cannot write"),
    ]:
        out, err = harness.run(*launcher, *CHECK, *options, status=status)
        assert words in err and not out, err


harness.main(globals())
