#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""selftests/run must count what happened, and call nothing doubtful a pass."""

import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

import tap
from counting import PASS, expect


def test_counts_add_up():
    expect((2, 0, 1), PASS, "echo ok 1 a; echo 'ok 2 b # SKIP why'; printf 1..2")


def test_not_ok_counts_once():
    expect((1, 1, 0), "echo 1..1; echo not ok 1 a; exit 1", PASS)


def test_not_ok_with_status_zero():
    expect((0, 1, 0), "echo 1..1; echo not ok 1 a")


def test_exit_status():
    expect((2, 2, 0), PASS + "; exit 3", PASS + "; kill -9 $$")


def test_broken_plans():
    expect((2, 4, 0), "echo 1..2; echo ok 1", "echo ok 1", "true", "echo 1..0")


def test_whole_program_skipped():
    expect((0, 0, 1), "echo '1..0 # SKIP why'; exit 4")


def test_only_listed_skips_are_allowed() -> None:
    def skip(why: str) -> str:
        return f"echo 1..1; echo 'ok 1 a # SKIP {why}'"

    with tempfile.NamedTemporaryFile("w") as listed:
        options = ["--allowed-skips", listed.name]
        expect((1, 1, 0), skip("no fast CPU"), PASS, options=options)
        print("# A comment.\n\nhost: */0 | no * CPU", file=listed, flush=True)
        expect((1, 0, 1), skip("no fast CPU"), PASS, options=options)
        expect((1, 1, 0), skip("no compiler"), PASS, options=options)
        expect((1, 1, 0), PASS, skip("no fast CPU"), options=options)
        expect((0, 0, 1), "echo '1..0 # SKIP no big CPU'; exit 4", options=options)
        expect((0, 1, 0), "echo '1..0 # SKIP why'; exit 4", options=options)


def test_the_committed_list_of_skips_is_read() -> None:
    expect((1, 0, 0), PASS, options=["--allowed-skips", "selftests/allowed-skips"])


def test_timeout():
    output = expect((2, 1, 0), PASS + "; sleep 50", PASS, options=["--timeout", "2"])
    assert "timed out" in output


def test_strays_are_killed():
    output = expect((0, 1, 0), "sleep 50 & echo stray $!")
    stat = Path("/proc", re.search(r"stray (\d+)", output)[1], "stat")
    assert not stat.exists() or ") Z " in stat.read_text()


def test_one_summary_line():
    expect((0, 1, 0), "echo 7 passed, 0 failed, 0 skipped")


def test_empty_selection():
    expect((0, 1, 0), PASS, options=["--only", "no such test"])


def test_guest_that_does_not_start():
    expect((0, 2, 0), PASS, place="no-such-kernel")


def test_every_place_is_awaited():
    options = ["--jobs", "2", "--on", "no-such-kernel", "other"]
    expect((1, 2, 0), PASS, place="drivers", options=options)


tap.main(globals())
