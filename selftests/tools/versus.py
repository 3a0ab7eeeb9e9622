#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The benchmark against MPI: that it runs, checks and reckons. Not its times."""

import argparse
import contextlib
import importlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from harness import BUILD, CORRUPT, Skip, main, need, run

DRIVER = Path(__file__).resolve().parents[2] / "tools/bench/compare.py"
sys.path.append(str(DRIVER.parent))
compare = importlib.import_module("compare")


def drive(peer, *options, **settings):
    need(f"mpicc.{peer}")
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("needs two cores")
    command = [sys.executable, DRIVER, "--build", BUILD, "--seconds=0", peer]
    return run(*command, *options, **settings)


def test_each_peer_on_each_memory():
    for peer in compare.PEERS:
        found = json.loads(drive(peer, "--json", "--sizes=256K")[0])
        paths = {pairing["side"]: pairing["paths"] for pairing in found}
        assert paths["zcoll_alloc"] == ["map"] and paths["control"] == []
        assert paths["malloc"] and "map" not in paths["malloc"]
        assert all(0 < p["ratio_low"] <= p["ratio"] <= p["ratio_high"] for p in found)


def test_open_mpi_starts_a_job_on_two_nodes():
    if subprocess.call(["unshare", "--map-root-user", "--net", "true"]):
        raise Skip("network namespaces are not allowed")
    found = json.loads(drive("openmpi", "--tcp", "--json", "--sizes=256K")[0])
    paths = {pairing["side"]: pairing["paths"] for pairing in found}
    assert paths == {"zcoll_alloc": ["tcp"], "malloc": ["tcp"], "control": []}


def test_other_operations():
    for op in compare.OPERATIONS[1:]:
        out, _ = drive("mpich", "--op", op, "--sizes=20K", "--time-rewrite")
        assert f"fp32 {op}" in out and out.count("20 KiB") == 2
        assert "no target" in out


def test_wrong_results_stop_it():
    for how, message in (("stale", "wrong sum"), ("flip", "wrong element")):
        env = CORRUPT | {"CORRUPT": how}
        out, err = drive("mpich", "--sizes=16K", env=env, status=1)
        assert not out and f"zcoll_alloc: {message}" in err, err


def test_wrong_path_stops_it():
    _, err = drive("mpich", "--sizes=256K", env={"ZCOLL_PATHS": "shm"}, status=1)
    assert "took path map" in err


def test_targets_count_the_faster_peer_at_each_size():
    def ratio(peer, side, index):
        if side == "control":
            return 1.3 if peer == "mpich" else 1.0
        faster = (peer == "mpich") == (index % 2 == 0)
        low = {"zcoll_alloc": (1.0, 4.0), "malloc": (1.0, 1.44)}[side][index % 2]
        return low if faster else 9.0

    pairings = [
        compare.Pairing(peer, side, size, 1, 1, ratio(peer, side, i), 1, 1, 10, [])
        for peer in compare.PEERS
        for side in (*compare.TARGETS, "control")
        for i, size in enumerate(compare.TARGET_SIZES)
    ]
    args = argparse.Namespace(
        op="allreduce",
        sizes=compare.TARGET_SIZES,
        ranks=2,
        time_rewrite=False,
        tcp=False,
        peers=list(compare.PEERS),
    )
    with contextlib.redirect_stdout(io.StringIO()) as out:
        compare.print_table(args, pairings)
    assert "2.00x; target 1.5x: met" in out.getvalue()
    assert "1.20x; target 1.25x: NOT MET" in out.getvalue()
    assert out.getvalue().count("too noisy") == 1


if __name__ == "__main__":
    main(globals())
