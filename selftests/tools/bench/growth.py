#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""What a rank costs as its node grows. Counts only, not times."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import BUILD, main, run


def test_a_wide_node_touches_few_lines():
    out, _ = run(BUILD / "bench/lines", "128")
    rows = re.findall(r"^ *128 +\w+ +(\d+) +(\d+) ", out, re.M)
    assert len(rows) == 4, out
    assert all(0 < int(median) < 16 and int(worst) < 96 for median, worst in rows), out


def test_a_peer_costs_one_descriptor():
    out, _ = run(BUILD / "bench/growth", "2", "32")
    few, many = map(int, re.findall(r"MiB calls .* (\d+)$", out, re.M))
    assert many - few == 30, out


if __name__ == "__main__":
    main(globals())
