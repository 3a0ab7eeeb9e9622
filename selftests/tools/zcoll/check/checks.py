# SPDX-License-Identifier: MIT
"""What the tests of zcoll check share."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[3] / "harness"))

harness = importlib.import_module("harness")

Report = dict[str, Any]

CHECK = [harness.ZCOLL, "check", "--max-bytes", "128K"]
SHIM = harness.BUILD / "selftests/tools/zcoll/check/fault.so"


def fault(path: str, how: str) -> dict[str, str]:
    names = {"LD_PRELOAD": str(SHIM), "FAULT_PATH": path, "FAULT": how}
    return {**harness.CORRUPT, **names}


def check(launcher: list[Any], *options: object, **settings: Any) -> Report:
    out, _ = harness.run(*launcher, *CHECK, "--json", *options, **settings)
    report: Report = json.loads(out)
    return report


def paths(report: Report, between_nodes: bool = False) -> dict[str, Report]:
    return {
        path["name"]: path
        for path in report["paths"]
        if path["between_nodes"] == between_nodes
    }


def results(report: Report, between_nodes: bool = False) -> dict[str, str]:
    found = paths(report, between_nodes)
    return {name: path["result"] for name, path in found.items()}


def check_passed(report: Report, name: str, between_nodes: bool = False) -> None:
    """It has passed every step, with megabytes on the path of that name."""
    path = paths(report, between_nodes)[name]
    assert (path["result"], path["steps_passed"]) == ("passed", report["steps"]), path
    assert path["bytes"][name.split()[0]] > 2**21, path
    baseline = "tcp" if between_nodes else "shm"
    assert path["same_bits_as"] == (None if name == baseline else baseline), path
