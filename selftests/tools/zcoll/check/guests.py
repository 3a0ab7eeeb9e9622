#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll check with the module and Soft-RoCE. Runs in each guest of a cluster."""

import json
import os

# The harness clears the environment.
PLACE = {name: os.environ[name] for name in ("ZCOLL_RANK", "ZCOLL_SIZE", "ZCOLL_ROOT")}

from checks import CHECK, check, check_passed, harness, paths  # noqa: E402


def test_verbs_with_and_without_the_module() -> None:
    options = ["--paths", "verbs", "--no-timing", "--time-limit", "1h", "--json"]
    out, _ = harness.run(*CHECK, *options, env=PLACE)
    if PLACE["ZCOLL_RANK"] != "0":
        assert not out, out
        return
    report = json.loads(out)
    assert report["nodes"] == int(PLACE["ZCOLL_SIZE"]), report
    assert all(kind["module"] and kind["rdma_ports"] for kind in report["node_kinds"])
    for name in ("tcp", "verbs", "verbs without module"):
        check_passed(report, name, between_nodes=True)
        moved = paths(report, between_nodes=True)[name]["bytes"]
        assert list(moved) == name.split()[:1], moved
    assert "node0" not in out and "node1" not in out and "10.77." not in out, out


def test_the_module_within_a_node() -> None:
    report = check(harness.ranks(2), "--seconds", 0, "--time-limit", "1h")
    check_passed(report, "pin")
    check_passed(report, "dma")
    without = paths(report)["default without module"]
    assert without["result"] == "passed", without
    assert not {"pin", "dma"} & set(without["bytes"]), without
    times = report["times"][-1]
    assert (times["name"], times["against"]) == ("default", without["name"]), times
    assert any("pin" in cell["paths"] for cell in times["cells"]), times
    assert not any("pin" in cell["against_paths"] for cell in times["cells"]), times


harness.main(globals())
