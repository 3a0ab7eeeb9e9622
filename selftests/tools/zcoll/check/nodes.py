#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll check under mpirun, on nodes of two ranks and of one."""

import importlib
import json
from pathlib import Path

from checks import CHECK, check, check_passed, fault, harness, paths

cluster = importlib.import_module("cluster")

MPIRUN = [
    *["mpirun.mpich", "-launcher", "rsh", "-launcher-exec", cluster.ON_NODE],
    *["-hosts", f"{cluster.NODES[0]}:2,{cluster.NODES[1]}:1", "-n", 3],
]


def test_within_and_between() -> None:
    harness.need(MPIRUN[0])
    report = check(MPIRUN, "--paths", "map,tcp", "--no-timing")
    assert (report["ranks"], report["nodes"]) == (3, 2)
    assert sorted(kind["ranks"] for kind in report["node_kinds"]) == [1, 2]
    check_passed(report, "map")
    check_passed(report, "tcp", between_nodes=True)
    assert "tcp" not in paths(report)["map"]["bytes"]


def test_nothing_private() -> None:
    """Rank 2 quotes names, in an error and on its standard error."""
    harness.need(MPIRUN[0])
    private = {
        "NODE09": "<host>",
        "node08-ib": "<host>-ib",
        "gate.example.org": "<host>",
        "(10.77.0.2:4000),": "(<address>),",
        "[fe80::1%eth0]": "[<address>]",
        "fd00::": "<address>",
        "02:42:ac:11:00:02": "<address>",
        "enx0242ac110002": "<address>",
        "user mallory:": "user <user>:",
        "eve@gate": "<address>",
        "/run/Our Secret Plans/x:": "<path>:",
        "file='../private'": "file='<path>'",
        "/dev/zcoll: librdmacm.so.1 2.5 s.": "/dev/zcoll: librdmacm.so.1 2.5 s.",
    }
    env = fault("tcp", "error") | {"FAULT_TEXT": " ".join(private)}
    env |= {"USER": "mallory", "HOME": "/run/Our Secret Plans"}
    options = ["--paths", "tcp", "--output", "/run/report"]
    out, err = harness.run(*MPIRUN, *CHECK, *options, env=env, status=1)
    text = Path("/run/report").read_text()
    tcp = paths(json.loads(text), between_nodes=True)["tcp"]
    assert (tcp["result"], tcp["rank"]) == ("error", 2), tcp
    assert tcp["reason"] == tcp["printed"] == " ".join(private.values()), tcp
    assert tcp["reason"] in out
    for word in (*cluster.NODES, "10.77.", "mallory", "Secret", "/run", "example"):
        assert word not in out + err + text, word
    _, err = harness.run(*MPIRUN, *CHECK, *options, "--verbose", env=env, status=1)
    assert env["FAULT_TEXT"] in err


cluster.main(globals())
