#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll tune. What it finds depends on time, so only the form is checked."""

import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3] / "harness"))

from harness import BUILD, CORRUPT, QUICK, ZCOLL, main, ranks, run

BRIEF = [ZCOLL, "tune", "--seconds", "0"]


def test_writes_the_file_that_jobs_load():
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "XDG_CONFIG_HOME": "", "ZCOLL_TUNING": ""}
        path = Path(home, ".config/zcoll/tuning")
        log = run(*BRIEF, "-n2", "-e512K", env=env)[1]
        text = path.read_text()
        shown = run(ZCOLL, "tune", "--show", "-n2", env=env)[0]
        assert text.startswith("zcoll-tuning 1\n") and str(path) in shown
        rows = re.findall(r"^([a-z_]+) +(\w+)  (.*)", log, re.M)
        assert len(rows) == 10, log
        for key, value, note in rows:
            lead = "" if note.startswith("in place of") else "# "
            assert f"\n{lead}{key} = {value}\n" in text
            assert f"\n{key} = {value}\n" in shown
        unmeasured = {key for key, _, note in rows if note.startswith("not measured")}
        assert unmeasured == {"reduce_all", "slice", "pin_min", "pin_eager"}, log
        assert not run(*ranks(2), ZCOLL, "bench", "-e8", *QUICK, env=env)[1]

        path.write_text("by hand\n")
        run(*BRIEF, "-n2", "-e64K", env=env)
        assert path.with_suffix(".old").read_text() == "by hand\n"
        assert len(list(path.parent.iterdir())) == 2


def test_three_ranks_to_standard_output():
    out, log = run(*BRIEF, "-n3", "-e64K", "-o-")
    assert out.startswith("zcoll-tuning 1\n") and "\nranks = 3\n" in out
    assert len(re.findall(r"^(slice|reduce_all) .*  (the|in) ", log, re.M)) == 2


def test_a_refused_path_keeps_its_default():
    no_cma = BUILD / "selftests/harness/no_cma"
    out, log = run(no_cma, *BRIEF, "-n2", "-e128K", "-o-")
    assert log.count("path cma did not run") == 2 and "\n# cma_min = " in out


def test_a_wrong_result_writes_nothing():
    out, log = run(
        *BRIEF, "-n2", "-e64K", "-o-", env=CORRUPT | {"CORRUPT": "flip"}, status=1
    )
    assert not out and "a result was wrong" in log


def test_comparison_needs_the_module():
    assert "to mend: " in run(*BRIEF, "--module", status=1)[1]


def test_a_bad_output_is_refused_before_measuring():
    for path, message in {"/no/where": "No such", "/dev/null": "regular"}.items():
        log = run(ZCOLL, "tune", "-o", path, status=1)[1]
        assert message in log and log.count("\n") == 1


def test_bad_options():
    for options, message in {
        "-n1": "from 2 to 1024",
        "-e1K": "from 64K to 1G",
        "--seconds=x": "from 0 to 60",
        "--show --module": "only one of",
        "now": "unexpected argument 'now'",
    }.items():
        assert message in run(ZCOLL, "tune", *options.split(), status=2)[1]


if __name__ == "__main__":
    main(globals())
