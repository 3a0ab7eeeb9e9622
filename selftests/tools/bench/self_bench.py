#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The benchmarks of zcoll against itself: that they run and check. Not times."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import BUILD, CORRUPT, main, run


def bench(name, **settings):
    launch = [BUILD / "bin/zcoll", "run", "-n", "2", "--"]
    return run(*launch, BUILD / "bench" / name, "0", **settings)


def test_coalesced_verdicts_follow_the_ratios():
    out, _ = bench("coalesced")
    rows = re.findall(r"^ *(\w+) .* ([\d.]+)x \(.*: (met|NOT MET)$", out, re.M)
    assert [row[0] for row in rows] == ["zcoll_alloc", "malloc"], out
    for _, ratio, verdict in rows:
        assert ratio == "1.30" or (float(ratio) < 1.3) == (verdict == "met"), out


def test_overlap_verdicts_follow_the_trials():
    out, _ = bench("overlap")
    rows = re.findall(r"^ *(\w+) .* (\d+) of (\d+) .*: (met|NOT MET)$", out, re.M)
    assert [row[0] for row in rows] == ["zcoll_alloc", "malloc"], out
    for _, complete, trials, verdict in rows:
        assert int(trials) >= 10 and (complete == trials) == (verdict == "met"), out


def test_overhead_verdict_follows_the_figure():
    out, _ = bench("overhead")
    ((percent, verdict),) = re.findall(r"ns: ([-+][\d.]+)% .*: (met|NOT MET)$", out)
    assert percent == "+5.0" or (float(percent) < 5) == (verdict == "met"), out


def test_halves_and_idle_verdicts_follow_the_figures():
    rows = re.findall(r" (\d+)%  target 80%: (.*)", bench("halves")[0])
    assert len(rows) == 4
    for percent, verdict in rows:
        assert percent == "80" or (int(percent) > 80) == (verdict == "met"), rows
    ((percent, verdict),) = re.findall(r"uses ([\d.]+)% .*: (.*)", bench("idle")[0])
    assert percent == "5.00" or (float(percent) < 5) == (verdict == "met")


def test_wrong_results_stop_them():
    for name in ("coalesced", "halves", "overlap"):
        for how in ("stale", "flip"):
            out, err = bench(name, env=CORRUPT | {"CORRUPT": how}, status=1)
            assert "target" not in out and "wrong element" in err, err


if __name__ == "__main__":
    main(globals())
